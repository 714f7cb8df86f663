"""All that the run needs from the network, fetched before it is sealed off. A repeat run finds it in the cache."""

import hashlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from ekshealth.sandbox.programs import program
from tests.e2e import debian, seal

REPOSITORY = Path(__file__).resolve().parents[2]
INSTALLED = {
    "buildah": "buildah",
    "conntrack": "conntrack",
    "crun": "crun",
    "debootstrap": "debootstrap",
    "ip": "iproute2",
    "nft": "nftables",
    "openssl": "openssl",
}


def search_path():
    """A PATH with the cluster's programs first."""
    folders = [
        *(program(name).parent for name in ("coredns", "etcd", "helm", "kubectl", "kubelet")),
        debian.unpack("containerd") / "usr/bin",
        debian.unpack("docker-registry") / "usr/bin",
    ]
    return os.pathsep.join([*map(str, folders), os.environ["PATH"]])


def cni_plugins():
    return debian.unpack("containernetworking-plugins") / "usr/lib/cni"


def busybox():
    return debian.unpack("busybox-static") / "bin/busybox"


def base_files():
    """Debian with Python 3.11, in place of the Dockerfile's public base image."""
    archive = debian.CACHE / "base.tar"
    if not archive.exists():
        print("Making the base image's files, once", flush=True)
        with tempfile.TemporaryDirectory(dir=debian.CACHE) as scratch:
            root = f"{scratch}/root"
            # Its own mount namespace, so that an interrupted run leaves no /proc mounted in the cache.
            options = ["--variant=minbase", "--include=python3,python3-venv"]
            command = ["unshare", "--mount", "debootstrap", *options, "bookworm", root]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            unused = [f"--exclude=./{path}/*" for path in ("dev", "usr/share/doc", "usr/share/locale", "var/cache")]
            subprocess.run(["tar", "-cf", f"{scratch}/base.tar", "-C", root, *unused, "."], check=True)
            Path(scratch, "base.tar").rename(archive)
    return archive


def wheels():
    """The wheels that the Dockerfile pins, for the base's Python."""
    lists = sorted((REPOSITORY / "deploy/image").glob("*requirements.txt"))
    folder = debian.CACHE / f"wheels-{hashlib.sha256(b''.join(map(Path.read_bytes, lists))).hexdigest()[:12]}"
    if not folder.exists():
        with tempfile.TemporaryDirectory(dir=debian.CACHE) as scratch:
            options = ["-qq", "--no-deps", "--only-binary=:all:", "--python-version=3.11", f"--dest={scratch}/all"]
            for requirements in lists:
                subprocess.run([sys.executable, "-m", "pip", "download", *options, "-r", requirements], check=True)
            Path(scratch, "all").rename(folder)
    return folder


if __name__ == "__main__":
    seal.require_visible(REPOSITORY, debian.CACHE, sys.prefix, sys.base_prefix)
    debian.install(INSTALLED)
    for fetch in (search_path, cni_plugins, busybox, base_files, wheels):
        fetch()
