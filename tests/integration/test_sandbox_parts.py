"""Parts of the sandbox and the test harness that need no control plane."""

import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from ekshealth.sandbox import NoBuildError, manifests, program, programs, wait_until
from ekshealth.sandbox.environment import sealed
from ekshealth.sandbox.webhook import inject
from tests.support.network import LeftLoopbackError

ROLE = "arn:aws:iam::111122223333:role/ci"


def admitted(pod, **settings):
    account = manifests.service_account("ci", role_arn=ROLE)
    account["metadata"]["annotations"] |= {f"eks.amazonaws.com/{k.replace('_', '-')}": v for k, v in settings.items()}
    return inject(pod, account, "eu-west-1")["spec"]


def env_of(container):
    return {variable["name"]: variable["value"] for variable in container.get("env", [])}


def test_one_preset_variable_keeps_its_partner_out_but_not_the_mount():
    preset = {"AWS_ROLE_ARN": "mine", "AWS_REGION": "us-east-1"}
    spec = admitted(manifests.pod("job", env=preset, initContainers=[manifests.container("setup")]))
    assert env_of(spec["containers"][0]) == preset
    assert spec["containers"][0]["volumeMounts"][0]["name"] == spec["volumes"][0]["name"] == "aws-iam-token"
    assert env_of(spec["initContainers"][0])["AWS_ROLE_ARN"] == ROLE


def test_skipped_names_are_not_trimmed():
    containers = [manifests.container(name) for name in "abc"]
    pod = manifests.pod("job", containers=containers, annotations={"eks.amazonaws.com/skip-containers": "a, b"})
    assert [bool(env_of(container)) for container in admitted(pod)["containers"]] == [False, True, True]


def test_annotations_shape_the_token():
    pod = manifests.pod(
        "job", annotations={"eks.amazonaws.com/token-expiration": "5"}, nodeSelector={"kubernetes.io/os": "windows"}
    )
    spec = admitted(pod, audience="other", token_expiration="7200", sts_regional_endpoints="true")
    token = spec["volumes"][0]["projected"]["sources"][0]["serviceAccountToken"]
    assert token == {"audience": "other", "expirationSeconds": 600, "path": "token"}
    env = env_of(spec["containers"][0])
    assert env["AWS_STS_REGIONAL_ENDPOINTS"] == "regional"
    assert env["AWS_WEB_IDENTITY_TOKEN_FILE"] == r"C:\var\run\secrets\eks.amazonaws.com\serviceaccount\token"


def test_an_empty_role_is_absent_and_a_malformed_one_is_injected():
    pod = manifests.pod("job")
    assert admitted(pod, role_arn="") == pod["spec"]
    assert env_of(admitted(pod, role_arn="oops")["containers"][0])["AWS_ROLE_ARN"] == "oops"


def test_an_interrupted_download_is_redone_once_for_concurrent_users(tmp_path, monkeypatch):
    attempts = []

    async def fetch(package, version, prefix):
        attempts.append(package)
        (prefix / "bin").mkdir(parents=True)
        (prefix / "bin" / "helm").write_text(f"attempt {len(attempts)}")
        if len(attempts) == 1:
            raise InterruptedError

    monkeypatch.setenv("EKSHEALTH_CACHE", str(tmp_path))
    monkeypatch.setattr(programs, "_fetch", fetch)
    with pytest.raises(InterruptedError):
        program("helm")
    with ThreadPoolExecutor() as pool:
        assert [path.read_text() for path in pool.map(program, ["helm"] * 4)] == ["attempt 2"] * 4


def test_a_package_that_cannot_be_solved_has_no_build(tmp_path, monkeypatch):
    import rattler

    async def solve(*args, **options):
        raise rattler.exceptions.SolverError("no candidates")

    monkeypatch.setenv("EKSHEALTH_CACHE", str(tmp_path))
    monkeypatch.setattr(rattler, "solve", solve)
    with pytest.raises(NoBuildError, match="no build of etcd"):
        program("etcd")


def test_a_timeout_says_what_was_seen():
    with pytest.raises(TimeoutError, match="for a status; last saw KeyError: 'status'"):
        wait_until(lambda: {}["status"], "a status", timeout=0)


def test_the_users_credentials_and_proxies_are_not_inherited():
    env = sealed({"AWS_PROFILE": "prod", "https_proxy": "x", "KUBERNETES_SERVICE_HOST": "x", "PATH": "/bin"})
    assert [name for name in env if not name.startswith(("AWS_", "BOTO_"))] == ["PATH", "KUBECONFIG", "KUBERC"]
    assert "AWS_PROFILE" not in env


# The guard is shown audit events raised by hand, so nothing would be sent even if it were broken.


def test_the_guard_refuses_all_but_loopback(network_record):
    with socket.socket() as client:
        sys.audit("socket.connect", client, ("127.0.0.1", 80))
        sys.audit("socket.getaddrinfo", "localhost", 80)
        with pytest.raises(LeftLoopbackError):
            sys.audit("socket.connect", client, ("192.0.2.1", 80))
    assert network_record.read_text() == "socket.connect 192.0.2.1\n"
    network_record.write_text("")


def test_the_guard_covers_child_processes(network_record):
    code = "import sys; sys.audit('socket.getaddrinfo', 'host.invalid', 80)"
    child = subprocess.run([sys.executable, "-c", code], env=sealed(os.environ), capture_output=True, text=True)
    assert "only loopback" in child.stderr
    assert network_record.read_text() == "socket.getaddrinfo host.invalid\n"
    network_record.write_text("")
