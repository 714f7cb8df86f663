"""The demo as a person runs it."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from ekshealth.sandbox import Sandbox, program, wait_until
from tests.support.cli import invoke


def mentioning(directory):
    """The processes whose command line names the sandbox's directory."""
    listed = subprocess.run(["ps", "-eww", "-o", "args="], capture_output=True, text=True, check=True).stdout
    return [line for line in listed.splitlines() if str(directory) in line]


@pytest.mark.slow
def test_keep_stays_up_for_kubectl_and_ctrl_c_leaves_nothing(tmp_path):
    output = tmp_path / "output"
    with output.open("w") as sink:
        demo = subprocess.Popen(
            [sys.executable, "-m", "ekshealth", "demo", "--keep"],
            stdout=sink,
            stderr=sink,
            start_new_session=True,
            # A background job inherits SIGINT as ignored; a person's terminal does not.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
    try:
        wait_until(lambda: "tail -f" in output.read_text() or demo.poll() is not None, "the demo to end", 200)
        kubeconfig = Path(re.search(r"export KUBECONFIG=(\S+)", output.read_text())[1])
        ready = ["wait", "--for=condition=Ready", "ekshealth/cluster", f"--cache-dir={tmp_path}"]
        subprocess.run([program("kubectl"), f"--kubeconfig={kubeconfig}", *ready], check=True)
        assert mentioning(kubeconfig.parent)
        os.killpg(demo.pid, signal.SIGINT)
        demo.wait(30)
    finally:
        demo.kill()
    assert mentioning(kubeconfig.parent) == []
    assert not kubeconfig.parent.exists()
    assert "Traceback" not in output.read_text()


@pytest.mark.slow
def test_it_fails_if_the_cluster_does_not_heal(monkeypatch):
    start = Sandbox.__enter__

    def with_a_broken_registry(box):
        start(box).kubelets.fail_pull(image=f"{box.registry}/amazon/aws-network-policy-agent:v1.1.1")
        return box

    monkeypatch.setattr(Sandbox, "__enter__", with_a_broken_registry)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    done = invoke("demo")
    assert done.exit_code == 1
    assert "the demo failed" in done.stderr
