"""The status and Events that a kubelet would report for a pod, given what becomes of each container. Pure."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Literal

from ekshealth.sandbox.manifests import Object

NO_CREDENTIALS = (
    "pull access denied, repository does not exist or may require authorization: "
    "authorization failed: no basic auth credentials"
)
NOT_FOUND = "{image}: not found"
TIMED_OUT = 'failed to do request: Head "https://{host}/v2/": dial tcp 192.0.2.1:443: i/o timeout'


@dataclass(frozen=True)
class Fate:
    kind: Literal["run", "fail_pull", "crash", "not_ready", "complete", "fail_sandbox", "leave"] = "run"
    message: str | Callable[[Object], str] = ""
    event: tuple[str, str] | None = None  # the reason and message of a Warning
    exit_code: int = 0
    ago: float = 0


def timestamp(ago: float = 0) -> str:
    return (datetime.now(UTC) - timedelta(seconds=ago)).strftime("%Y-%m-%dT%H:%M:%SZ")


def report(
    pod: Object, fate_of: Callable[[Object], Fate], host_ip: str, pod_ip: str
) -> tuple[Object, list[tuple[str, str, str]]]:
    """The pod's next status, and its Warnings as (field path, reason, message). Unchanged parts keep their times."""
    spec, old = pod["spec"], pod["status"]
    fates = {item["name"]: fate_of(item) for item in spec.get("initContainers", []) + spec["containers"]}
    ago = max(fate.ago for fate in fates.values())
    now = timestamp(ago)
    sandboxed = not any(fate.kind == "fail_sandbox" for fate in fates.values())
    statuses, warnings, initialized = _containers(pod, fates, now, sandboxed)
    main = statuses["containerStatuses"]
    phase = _phase(pod, statuses, initialized)
    ready = all(status["ready"] for status in main)
    unready = "PodCompleted" if phase == "Succeeded" else "ContainersNotReady"
    truths = {
        "PodScheduled": (True, ""),
        "PodReadyToStartContainers": (sandboxed, ""),
        "Initialized": (initialized, "ContainersNotInitialized"),
        "ContainersReady": (ready, unready),
        "Ready": (ready, unready),
    }
    conditions = {condition["type"]: condition for condition in old.get("conditions", [])}
    for name, (truth, reason) in truths.items():
        if conditions.get(name, {}).get("status") != str(truth):
            why = {"reason": reason} if reason and not truth else {}
            conditions[name] = {"type": name, "status": str(truth), "lastTransitionTime": now, **why}
    started = min(old.get("startTime", now), now)
    status = {**old, **statuses, "phase": phase, "conditions": list(conditions.values()), "startTime": started}
    status |= {"hostIP": host_ip, "hostIPs": [{"ip": host_ip}]}
    if sandboxed and "podIP" not in old:
        address = host_ip if spec.get("hostNetwork") else pod_ip
        status |= {"podIP": address, "podIPs": [{"ip": address}]}
    return status, warnings


def _containers(
    pod: Object, fates: dict[str, Fate], now: str, sandboxed: bool
) -> tuple[Object, list[tuple[str, str, str]], bool]:
    statuses: Object = {}
    warnings = []
    initialized = True
    blocked = not sandboxed
    for field, key in (("initContainers", "initContainerStatuses"), ("containers", "containerStatuses")):
        before = {status["name"]: status for status in pod["status"].get(key, [])}
        for container in pod["spec"].get(field, []):
            name, init = container["name"], field == "initContainers"
            fate = fates[name]
            if blocked:
                reason = "PodInitializing" if pod["spec"].get("initContainers") else "ContainerCreating"
                change: Object = {"state": {"waiting": {"reason": reason}}}
                if fate.kind == "fail_sandbox":
                    warnings.append(("", "FailedCreatePodSandBox", _text(fate, pod, container)))
            else:
                change, events = _container(pod, container, fate, now, init)
                warnings += [(f"spec.{field}{{{name}}}", *event) for event in events]
            status = _merged(container, change, before.get(name))
            statuses.setdefault(key, []).append(status)
            if init and not status["ready"]:
                blocked, initialized = True, False
    return statuses, warnings, initialized


def _container(
    pod: Object, container: Object, fate: Fate, now: str, init: bool
) -> tuple[Object, list[tuple[str, str]]]:
    image, text = container["image"], _text(fate, pod, container)
    events = [fate.event] if fate.event else []
    if fate.kind == "fail_pull":
        cause = f'failed to pull and unpack image "{image}": failed to resolve reference "{image}": {text}'
        waiting = {"reason": "ImagePullBackOff", "message": f'Back-off pulling image "{image}": ErrImagePull: {cause}'}
        # Only the oldest of the three Events names the cause.
        texts = (f'Failed to pull image "{image}": {cause}', "Error: ErrImagePull", "Error: ImagePullBackOff")
        return {"state": {"waiting": waiting}}, [("Failed", message) for message in texts]
    ended = {
        "exitCode": fate.exit_code,
        "reason": "Error" if fate.exit_code else "Completed",
        "startedAt": now,
        "finishedAt": now,
        **({"message": text} if text else {}),
    }
    if fate.kind == "crash" and pod["spec"]["restartPolicy"] != "Never":
        where = f"{pod['metadata']['name']}_{pod['metadata']['namespace']}({pod['metadata']['uid']})"
        message = f"back-off 40s restarting failed container={container['name']} pod={where}"
        state = {"waiting": {"reason": "CrashLoopBackOff", "message": message}}
        events.append(("BackOff", f"Back-off restarting failed container {container['name']} in pod {where}"))
        return {"state": state, "lastState": {"terminated": ended}, "restartCount": 3}, events
    if fate.kind == "crash" or (fate.kind == "complete" and not init):
        return {"state": {"terminated": ended}}, events
    if init and container.get("restartPolicy") != "Always":
        done = {"exitCode": 0, "reason": "Completed", "startedAt": now, "finishedAt": now}
        return {"state": {"terminated": done}, "ready": True}, []
    return {"state": {"running": {"startedAt": now}}, "started": True, "ready": fate.kind != "not_ready"}, events


def _text(fate: Fate, pod: Object, container: Object) -> str:
    if callable(fate.message):
        return fate.message(pod)
    return fate.message.replace("{image}", container["image"]).replace("{host}", container["image"].split("/")[0])


def _merged(container: Object, change: Object, before: Object | None) -> Object:
    status = {"name": container["name"], "image": container["image"], "imageID": "", "lastState": {}}
    status |= {"ready": False, "started": False, "restartCount": 0, **change}
    if before:
        status["restartCount"] = max(status["restartCount"], before["restartCount"])
        for key in ("state", "lastState"):
            if _timeless(status[key]) == _timeless(before.get(key, {})):
                status[key] = before.get(key, {})
    return status


def _timeless(state: Object) -> Object:
    return {kind: {k: v for k, v in detail.items() if not k.endswith("At")} for kind, detail in state.items()}


def _phase(pod: Object, statuses: Object, initialized: bool) -> str:
    main = statuses["containerStatuses"]
    exits = [status["state"].get("terminated", {}).get("exitCode") for status in main]
    if any(
        status["state"].get("terminated", {}).get("exitCode") for status in statuses.get("initContainerStatuses", [])
    ):
        return "Failed"
    if None not in exits and pod["spec"]["restartPolicy"] != "Always":
        return "Failed" if any(exits) else "Succeeded"
    never_ran = any("waiting" in status["state"] and not status["restartCount"] for status in main)
    return "Pending" if never_ran or not initialized else "Running"
