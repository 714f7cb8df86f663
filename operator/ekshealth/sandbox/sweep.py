"""Returning a used control plane to its first state, much faster than starting another."""

import contextlib
from collections.abc import Iterable

from ekshealth.sandbox.kube import Kube, KubeError, NotFoundError, Object
from ekshealth.sandbox.waiting import wait_until

# The API server keeps these itself.
_NEVER = {"APIService", "FlowSchema", "IPAddress", "PriorityLevelConfiguration", "ServiceCIDR"}
# What could refuse a deletion goes first, then what would replace a deleted pod.
_FIRST = (
    "ValidatingWebhookConfiguration",
    "MutatingWebhookConfiguration",
    "ValidatingAdmissionPolicyBinding",
    "CronJob",
    "Job",
    "Deployment",
    "DaemonSet",
    "StatefulSet",
    "ReplicaSet",
    "Service",
)
_LAST = ("Pod", "Event", "CustomResourceDefinition", "Namespace")
# Installing it again would cost each test two seconds.
_KEPT_DEFINITION = "ekshealths.ekshealth.io"


class Sweeper:
    """Deletes every object that did not exist when the sweeper was made."""

    def __init__(self, kube: Kube) -> None:
        self._kube = kube
        self._original = {_key(item) for item in self._objects(self._kinds()) if item["kind"] != "ServiceAccount"}
        self._original.add(("CustomResourceDefinition", "", _KEPT_DEFINITION))

    def sweep(self, spare: Iterable[Object] = ()) -> None:
        """`spare` are objects to leave, provided that they have not changed."""
        unchanged = {(item["metadata"]["uid"], item["metadata"]["resourceVersion"]) for item in spare}

        def leftovers(kinds: Iterable[str]) -> list[tuple[str, str, str]]:
            found = []
            for item in self._objects(kinds):
                metadata = item["metadata"]
                if _key(item) not in self._original and (metadata["uid"], metadata["resourceVersion"]) not in unchanged:
                    self._remove(item)
                    found.append(_key(item))
            return found

        kinds = self._kinds()
        leftovers(kinds)

        def clean() -> bool:
            # Controllers may have made more in the meantime, from what they had cached.
            again = ["ReplicaSet", "ControllerRevision", "Pod", "CustomResourceDefinition", "Namespace"]
            if found := leftovers(again):
                raise LookupError(f"still there: {found}")
            return True

        wait_until(clean, "the last test's objects to go")

    def sweep_events(self) -> None:
        for namespace in {item["metadata"]["namespace"] for item in self._kube.list("Event", brief=True)}:
            self._kube.request("DELETE", self._kube.resource("Event").path(namespace))

    def _kinds(self) -> list[str]:
        served = [kind for kind, item in self._kube.discover().items() if {"list", "delete"} <= set(item.verbs)]
        return [*_FIRST, *(kind for kind in served if kind not in {*_NEVER, *_FIRST, *_LAST}), *_LAST]

    def _objects(self, kinds: Iterable[str]) -> Iterable[Object]:
        for kind in kinds:
            with contextlib.suppress(NotFoundError):  # its definition has just been deleted
                yield from self._kube.list(kind, brief=True)

    def _remove(self, item: Object) -> None:
        kind, namespace, name = _key(item)
        try:
            if item["metadata"].get("finalizers") and kind != "CustomResourceDefinition":
                self._kube.patch(kind, name, namespace, body={"metadata": {"finalizers": None}})
            self._kube.delete(kind, name, namespace)
            if kind == "Namespace":
                self._finish_namespace(name)
        except KubeError as error:
            if error.status not in (404, 409):
                raise

    def _finish_namespace(self, name: str) -> None:
        """The namespace controller would wait five seconds before it began."""
        self._kube.delete("ServiceAccount", "default", name)
        ending = self._kube.get("Namespace", name)
        self._kube.request("PUT", f"/api/v1/namespaces/{name}/finalize", {**ending, "spec": {"finalizers": []}})


def _key(item: Object) -> tuple[str, str, str]:
    return item["kind"], item["metadata"].get("namespace", ""), item["metadata"]["name"]
