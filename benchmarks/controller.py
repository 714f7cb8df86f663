"""The operator's latency, memory, CPU and calls."""

import os
import statistics
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.cluster import REPLICAS, App, report_rolled_out
from ekshealth.api import FIELD_MANAGER, REQUEST_ANNOTATION
from ekshealth.api.crd import definition
from ekshealth.api.spec import Spec
from ekshealth.sandbox import Sandbox, wait_until
from ekshealth.sandbox.kube import Object

CHANGES_PER_SECOND = 20
DRIFTS = 60
QUIET_SECONDS = 60
_FOREIGN = "602401143452.dkr.ecr.us-west-2.amazonaws.com"
_SPEC = {"cluster": {"name": "prod"}, "repairs": {"maxPerHour": 1000}}


def _cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def _peak_mib(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024


def _status(box: Sandbox) -> Object:
    status: Object = box.kube.get("EKSHealth", "cluster")["status"]
    return status


def _full_pass(box: Sandbox) -> None:
    stamp = str(time.time())
    box.kube.patch("EKSHealth", "cluster", body={"metadata": {"annotations": {REQUEST_ANNOTATION: stamp}}})
    wait_until(lambda: _status(box)["lastHandledRequest"] == stamp, "a full pass", 300)


@contextmanager
def _churn(box: Sandbox, apps: list[App]) -> Iterator[None]:
    """Restarts containers, which changes what the operator keeps of a pod."""
    stop = threading.Event()

    def restart_containers() -> None:
        started = time.monotonic()
        for number in range(CHANGES_PER_SECOND * 900):
            if stop.wait(max(0.0, started + number / CHANGES_PER_SECOND - time.monotonic())):
                return
            app = apps[number % len(apps)]
            patch = [
                {"op": "replace", "path": "/status/containerStatuses/0/restartCount", "value": int(time.time()) % 10**6}
            ]
            name = app.pod_name(number // len(apps) % REPLICAS)
            box.kube.patch("Pod", name, app.namespace, body=patch, type="json", subresource="status")

    thread = threading.Thread(target=restart_containers)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def _drift_to_repair(box: Sandbox, app: App) -> float:
    started = time.monotonic()
    box.set_image("Deployment", app.name, app.namespace, "metrics", f"{_FOREIGN}/cni-metrics-helper:v1.19.0")
    while _FOREIGN in str((workload := box.kube.get("Deployment", app.name, app.namespace))["spec"]):
        if time.monotonic() - started > 120:
            raise TimeoutError(f"{app.name} was not repaired")
        time.sleep(0.02)
    seconds = time.monotonic() - started
    report_rolled_out(box, workload, REPLICAS)
    return seconds


def measure(box: Sandbox, apps: list[App]) -> dict[str, str]:
    box.kube.apply(definition())
    box.kube.delete("EKSHealth", "cluster")
    box.kube.apply(
        {"apiVersion": "ekshealth.io/v1alpha1", "kind": "EKSHealth", "metadata": {"name": "cluster"}, "spec": _SPEC}
    )
    started = time.monotonic()
    pid = box.spawn(sys.executable, "-m", "ekshealth", "run", "--listen=127.0.0.1:0").pid
    wait_until(lambda: _status(box)["conditions"], "the first status", 300)
    first_status = time.monotonic() - started
    _full_pass(box)
    if (status := _status(box))["findings"] or status["conditions"][-1]["status"] != "True":
        raise RuntimeError(f"the benchmark's cluster is not sound: {status}")

    def spent_on(step: Callable[[], object]) -> tuple[float, int, int]:
        box.audit.clear()
        box.aws.clear_calls()
        before = _cpu_seconds(pid)
        step()
        return _cpu_seconds(pid) - before, len(box.audit.requests(agent=FIELD_MANAGER)), len(box.aws.calls)

    idle, full = spent_on(lambda: time.sleep(QUIET_SECONDS)), spent_on(lambda: _full_pass(box))
    interval = Spec().period.total_seconds()
    cpu, api_calls, aws_calls = (rest * interval / QUIET_SECONDS + once for rest, once in zip(idle, full, strict=True))

    latencies = []
    with _churn(box, apps):
        began, before = time.monotonic(), _cpu_seconds(pid)
        for number, app in enumerate(apps[1 : 1 + DRIFTS]):
            # Uneven gaps, so that drifts meet every phase of the operator's loop.
            time.sleep(0.5 + number % 7 / 7)
            latencies.append(_drift_to_repair(box, app))
        busy = (_cpu_seconds(pid) - before) / (time.monotonic() - began)
        _full_pass(box)
    peak = _peak_mib(pid)
    box.end_spawned()
    return {
        "Drift to repair, 95th percentile": f"{statistics.quantiles(latencies, n=20)[-1]:.2f} s",
        "Drift to repair, median": f"{statistics.median(latencies):.2f} s",
        "Operator's peak memory": f"{peak:.0f} MiB",
        "Operator's CPU, quiet": f"{cpu / interval:.2%}",
        "Operator's CPU during the changes and repairs": f"{busy:.0%}",
        "Time to the first status": f"{first_status:.1f} s",
        "API calls for each interval": f"{api_calls:.0f}",
        "AWS calls for each interval": f"{aws_calls:.0f}",
    }
