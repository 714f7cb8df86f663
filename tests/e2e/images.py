"""Registries that play ECR, and the images in them."""

import shutil
import socket

import yaml

from ekshealth import __version__
from ekshealth.sandbox.waiting import wait_until
from tests.e2e import downloads
from tests.e2e.debian import CACHE
from tests.e2e.seal import WORK
from tests.e2e.shell import run, start

REGION = "us-gov-west-1"
ADDON_REGISTRY = f"013241004608.dkr.ecr.{REGION}.amazonaws.com"
FOREIGN_REGISTRY = "602401143452.dkr.ecr.us-west-2.amazonaws.com"
OWN_REGISTRY = f"111122223333.dkr.ecr.{REGION}.amazonaws.com"
OPERATOR_REPOSITORY = f"{OWN_REGISTRY}/ekshealth"
PAUSE_IMAGE = f"{ADDON_REGISTRY}/eks/pause:3.10"
HOSTS = WORK / "registry-hosts"

# One server hands out images, and the other asks for credentials, which the node does not have.
OPEN, REFUSING = 5000, 5001
BUSYBOX_IMAGES = ("eks/pause:3.10", "amazon-k8s-cni:v1.20.4", "amazon-k8s-cni:v1.20.5", "busybox:1")
BASE = "localhost/base"


def route(host, port):
    """Send the node's pulls from `host` to a server. containerd reads this at each pull."""
    server = f"http://127.0.0.1:{port}"
    (HOSTS / host).mkdir(parents=True, exist_ok=True)
    (HOSTS / host / "hosts.toml").write_text(f'server = "{server}"\n[host."{server}"]\n')


def start_registries():
    (WORK / "htpasswd").touch()
    _start_registry(OPEN)
    _start_registry(REFUSING, auth={"htpasswd": {"realm": "ecr", "path": f"{WORK}/htpasswd"}})
    route(ADDON_REGISTRY, OPEN)
    route(OWN_REGISTRY, OPEN)
    route(FOREIGN_REGISTRY, REFUSING)


def publish():
    busybox = _single_program(downloads.busybox(), '["/bin/busybox", "sleep", "1d"]')
    for name in BUSYBOX_IMAGES:
        _push(busybox, name)
    _push(_single_program(shutil.which("coredns"), '["/bin/coredns"]'), "eks/coredns:v1.8.4")
    _push(_build_operator(), f"ekshealth:{__version__}")
    _buildah("rmi", "--prune")


def _start_registry(port, **settings):
    storage = {"filesystem": {"rootdirectory": f"{WORK}/registry-{port}"}}
    config = WORK / f"registry-{port}.yaml"
    config.write_text(yaml.safe_dump({"version": 0.1, "storage": storage, "http": {"addr": f":{port}"}, **settings}))
    start(f"registry-{port}", "docker-registry", "serve", config)
    wait_until(lambda: _listens(port), "a registry to listen")


def _listens(port):
    with socket.socket() as connection:
        return connection.connect_ex(("127.0.0.1", port)) == 0


def _buildah(*arguments):
    return run(
        "buildah", f"--root={CACHE}/buildah", f"--runroot={WORK}/buildah", "--storage-driver=overlay", *arguments
    )


def _push(image, name):
    _buildah(
        "push", "--quiet", "--tls-verify=false", "--compression-level=1", image, f"docker://127.0.0.1:{OPEN}/{name}"
    )


def _single_program(program, entrypoint):
    container = _buildah("from", "scratch")
    _buildah("copy", container, program, "/bin/")
    _buildah("config", "--entrypoint", entrypoint, container)
    return _buildah("commit", "--quiet", "--rm", container)


def _make_base():
    """Its pip installs from /wheels alone, so the Dockerfile runs unchanged with no network."""
    settings = WORK / "pip.conf"
    settings.write_text("[global]\nno-index = true\nfind-links = /wheels\n")
    container = _buildah("from", "scratch")
    _buildah("add", container, downloads.base_files(), "/")
    _buildah("copy", container, settings, "/etc/")
    _buildah("config", "--env", "PATH=/usr/sbin:/usr/bin:/sbin:/bin", container)
    _buildah("commit", "--quiet", "--rm", container, BASE)


def _build_operator():
    if BASE not in _buildah("images", "--format={{.Name}}").split():
        _make_base()
    options = ["--layers", "--isolation=chroot", "--pull-never", f"--volume={downloads.wheels()}:/wheels:ro"]
    # The tag on the first stage keeps its layers, and so the installed dependencies, for the next run.
    for stage in (["--target=build", "--tag=localhost/ekshealth-build"], ["--tag=localhost/ekshealth"]):
        _buildah("build", *options, f"--build-arg=BASE_IMAGE={BASE}", *stage, downloads.REPOSITORY)
    return "localhost/ekshealth"
