"""Which pods of an add-on are down, and which nodes have no pod network."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import datetime

from ekshealth.api.status import ObjectRef
from ekshealth.checks.scan import Scan
from ekshealth.eks.addons import ADDON_NAMESPACE, ADDON_WORKLOADS
from ekshealth.observe.kinds import DAEMON_SETS, DEPLOYMENTS, NODES
from ekshealth.observe.questions import Unread
from ekshealth.observe.records.cluster import Node
from ekshealth.observe.records.pods import ContainerStatus, Pod
from ekshealth.observe.records.workloads import Workload
from ekshealth.text import counted, one_line

AWS_NODE = ObjectRef(kind="DaemonSet", namespace=ADDON_NAMESPACE, name="aws-node")
KUBE_PROXY = ObjectRef(kind="DaemonSet", namespace=ADDON_NAMESPACE, name="kube-proxy")

_NO_NETWORK = re.compile(r"NetworkPluginNotReady|NetworkReady=false|cni (plugin not |config un)initialized", re.I)
_BACK_OFF = re.compile(r"back-off (?:([0-9]{1,3})m)?([0-9]{1,3})s")


def addon_workloads(scan: Scan) -> Iterator[Workload]:
    """Those that a controller has reported on, so none from a manifest."""
    for kind in (DAEMON_SETS, DEPLOYMENTS):
        with scan.part():
            table = scan.snapshot.table(kind)
            found = [table.get((ADDON_NAMESPACE, name)) for name in ADDON_WORKLOADS]
            yield from (one for one in found if one and one.live and not one.metadata.deletion_timestamp)


def settled(scan: Scan, node: Node) -> bool:
    """A new node has every image to pull and its add-ons wait for each other, so it gets twice the grace period."""
    created = node.metadata.creation_timestamp
    return not node.gone and (created is None or scan.outlasted(created, 2 * scan.spec.grace))


def lacks_network(node: Node) -> bool:
    """Whether its kubelet says that no CNI has been set up."""
    readiness = node.readiness
    return readiness is not None and readiness.status == "False" and bool(_NO_NETWORK.search(readiness.message))


def down_pods(scan: Scan, workload: Workload) -> list[Pod]:
    """Its pods that have been unready for longer than the grace period, by no fault of their node. Sorted by name."""
    unready = (pod for pod in scan.pods_of(workload) if not pod.ready and pod.phase and pod.active)
    return sorted((pod for pod in unready if _telling(scan, pod) and _lasting(scan, pod)), key=lambda pod: pod.name)


def _telling(scan: Scan, pod: Pod) -> bool:
    node = scan.node_of(pod)
    if node is None:
        nodes_known = scan.snapshot.complete and not isinstance(scan.snapshot.tables[NODES], Unread)
        return not (pod.node and nodes_known)
    # The node controller marks the pods of an unready node as unready, however well they run.
    only_marked = not node.ready and bool(pod.statuses) and all(status.ready for status in pod.statuses)
    return not only_marked and settled(scan, node)


def _lasting(scan: Scan, pod: Pod) -> bool:
    if scan.outlasted(pod.since):
        return True
    # Without a readiness probe a crashing pod is Ready for a moment at each start. The kubelet doubles its
    # back-off each time, so that tells how long the crashes have gone on.
    back_off = max(map(_back_off_seconds, pod.statuses), default=0)
    return back_off > scan.spec.grace.total_seconds() and scan.outlasted(pod.created)


def _back_off_seconds(status: ContainerStatus) -> int:
    waiting = status.state.waiting
    found = _BACK_OFF.match(waiting.message) if waiting and waiting.reason == "CrashLoopBackOff" else None
    return 60 * int(found[1] or 0) + int(found[2]) if found else 0


def crashing(status: ContainerStatus) -> bool:
    """True at every step of the loop: waiting, running and just ended."""
    waiting = status.state.waiting
    if waiting:
        return waiting.reason == "CrashLoopBackOff"
    return not status.ready and status.restart_count > 0


def symptom(pod: Pod) -> str:
    """In words that stay the same while the kubelet retries."""
    if not pod.node:
        return f"not scheduled: {one_line(pod.unschedulable, 300)}" if pod.unschedulable else "not scheduled"
    for status in pod.statuses:
        waiting = status.state.waiting
        if status.failing_to_pull:
            return f"container {status.name} cannot pull its image"
        if crashing(status):
            return f"container {status.name} keeps crashing"
        if waiting and waiting.reason not in ("", "PodInitializing", "ContainerCreating"):
            return f"container {status.name} waits with {waiting.reason}"
    running = (status.name for status in pod.statuses if status.state.running and not status.ready)
    return f"container {name} runs but is not ready" if (name := next(running, None)) else "not started"


def symptoms(pods: Iterable[Pod]) -> list[str]:
    """The commonest first."""
    counts = Counter(map(symptom, pods))
    return [f"{counted(count, 'pod')}: {text}" for text, count in counts.most_common(4)]


def earliest(moments: Iterable[datetime | None]) -> datetime | None:
    return min(filter(None, moments), default=None)
