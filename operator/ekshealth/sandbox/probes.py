"""A stand-in for `ekshealth probe` inside a pod. It sends no packet: the cluster's Services decide what answers."""

import json

from ekshealth.sandbox.kube import Kube, Object


def is_probe(container: Object) -> bool:
    return bool(container.get("args", [])[:1] == ["probe"])


def report(kube: Kube, resolvers: list[str], *, blocked: bool) -> str:
    """The pod's termination message."""
    services = [] if blocked else kube.list("Service")
    lookups = []
    for resolver in resolvers:
        result = "answered" if any(_answers(kube, service, resolver) for service in services) else "no reply"
        lookups.append({"resolver": resolver, "udp": result, "tcp": result})
    return json.dumps({"name": "kubernetes.default.svc.cluster.local.", "lookups": lookups})


def _answers(kube: Kube, service: Object, address: str) -> bool:
    spec = service["spec"]
    if address not in spec.get("clusterIPs", []) + spec.get("externalIPs", []) or not spec.get("selector"):
        return False
    selector = ",".join(f"{key}={value}" for key, value in spec["selector"].items())
    pods = kube.list("Pod", service["metadata"]["namespace"], labels=selector)
    conditions = [condition for pod in pods for condition in pod["status"].get("conditions", [])]
    ready = any((condition["type"], condition["status"]) == ("Ready", "True") for condition in conditions)
    return ready and any(port["port"] == 53 for port in spec["ports"])
