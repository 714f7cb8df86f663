"""A stand-in for EKS's pod identity webhook, called by the real API server as a mutating admission webhook."""

import base64
import copy
import json
from dataclasses import dataclass

from ekshealth.sandbox.certificates import Certificates
from ekshealth.sandbox.kube import Kube, Object
from ekshealth.sandbox.podstatus import timestamp
from ekshealth.sandbox.serving import Listener, Reply, Request, converse

NAME = "pod-identity-webhook"
_PREFIX = "eks.amazonaws.com/"


@dataclass(frozen=True)
class _Mechanism:
    volume: str
    directory: str
    file: str
    token_variable: str
    other_variable: str


_IRSA = _Mechanism(
    "aws-iam-token",
    "/var/run/secrets/eks.amazonaws.com/serviceaccount",
    "token",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_ROLE_ARN",
)
_POD_IDENTITY = _Mechanism(
    "eks-pod-identity-token",
    "/var/run/secrets/pods.eks.amazonaws.com/serviceaccount",
    "eks-pod-identity-token",
    "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
)


def inject(pod: Object, account: Object | None, region: str, *, associated: bool = False) -> Object:
    """The pod as the webhook would admit it. `associated`: its account has a Pod Identity association. Pure."""
    pod = copy.deepcopy(pod)
    settings, own = _settings(account or {}), _settings(pod)
    if associated:
        mechanism, value, audience = _POD_IDENTITY, "http://169.254.170.23/v1/credentials", "pods.eks.amazonaws.com"
        pod["metadata"].setdefault("labels", {})[f"{_PREFIX}pod-identity"] = "enabled"
    elif settings.get("role-arn"):
        mechanism, value, audience = _IRSA, settings["role-arn"], settings.get("audience", "sts.amazonaws.com")
    else:
        return pod
    spec = pod["spec"]
    token_path = f"{mechanism.directory}/{mechanism.file}"
    if "windows" in (spec.get("nodeSelector", {}).get(key) for key in ("kubernetes.io/os", "beta.kubernetes.io/os")):
        token_path = "C:" + token_path.replace("/", "\\")
    regional = settings.get("sts-regional-endpoints", "").lower() in ("1", "t", "true")
    groups = [
        {"AWS_STS_REGIONAL_ENDPOINTS": "regional"} if regional else {},
        {"AWS_DEFAULT_REGION": region, "AWS_REGION": region},
        {mechanism.other_variable: value, mechanism.token_variable: token_path},
    ]
    mount = {"name": mechanism.volume, "mountPath": mechanism.directory, "readOnly": True}
    for container in spec.get("initContainers", []) + spec["containers"]:
        if container["name"] not in own.get("skip-containers", "").split(","):
            for group in groups:
                _add_unless_named(container, "env", *({"name": name, "value": text} for name, text in group.items()))
            _add_unless_named(container, "volumeMounts", mount)
    lifetimes = (source.get("token-expiration", "") for source in (own, settings))
    seconds = max(next((int(text) for text in lifetimes if text.isdecimal()), 86400), 600)
    token = {"serviceAccountToken": {"audience": audience, "expirationSeconds": seconds, "path": mechanism.file}}
    _add_unless_named(spec, "volumes", {"name": mechanism.volume, "projected": {"sources": [token]}})
    return pod


def _settings(item: Object) -> dict[str, str]:
    annotations = item.get("metadata", {}).get("annotations") or {}
    return {key.removeprefix(_PREFIX): value for key, value in annotations.items() if key.startswith(_PREFIX)}


def _add_unless_named(holder: Object, field: str, *entries: Object) -> None:
    """Add all the entries, or none if any of their names is taken."""
    present = holder.get(field, [])
    if not {entry["name"] for entry in entries} & {entry["name"] for entry in present}:
        holder[field] = [*present, *entries]


class IdentityWebhookStandIn:
    """Set `enabled` to False and it fails, so that pods are admitted unchanged.

    Set `lag` to miss a service account for that many seconds after it changes, as the real webhook's cache can.
    """

    def __init__(self, kube: Kube, certificates: Certificates, region: str, associations: dict[str, Object]) -> None:
        self.enabled = True
        self.lag = 0.0
        self._kube, self._certificates, self._region, self._associations = kube, certificates, region, associations
        tls = certificates.server_context()
        self._listener = Listener(lambda connection: converse(connection, self._review, tls))

    def close(self) -> None:
        self._listener.close()

    def configuration(self) -> Object:
        skipped = {"key": f"{_PREFIX}skip-pod-identity-webhook", "operator": "DoesNotExist"}
        webhook = {
            "name": "iam-for-pods.amazonaws.com",
            "clientConfig": {
                "url": f"https://127.0.0.1:{self._listener.port}/mutate",
                "caBundle": base64.b64encode(self._certificates.authority.read_bytes()).decode(),
            },
            "rules": [{"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}],
            "objectSelector": {"matchExpressions": [skipped]},
            "failurePolicy": "Ignore",
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        }
        return {
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "MutatingWebhookConfiguration",
            "metadata": {"name": NAME},
            "webhooks": [webhook],
        }

    def _review(self, request: Request) -> Reply:
        if not self.enabled:
            return Reply(503, b"{}")
        review = json.loads(request.body)
        asked = review.pop("request")
        pod, namespace = asked["object"], asked["namespace"]
        name = pod["spec"].get("serviceAccountName", "default")
        links = list(self._associations.values())
        associated = any((link["namespace"], link["serviceAccount"]) == (namespace, name) for link in links)
        admitted = inject(pod, self._account(name, namespace), self._region, associated=associated)
        patch = [{"op": "replace", "path": f"/{part}", "value": admitted[part]} for part in ("metadata", "spec")]
        response = {"uid": asked["uid"], "allowed": True}
        if admitted != pod:
            response |= {"patchType": "JSONPatch", "patch": base64.b64encode(json.dumps(patch).encode()).decode()}
        return Reply(200, json.dumps({**review, "response": response}).encode())

    def _account(self, name: str, namespace: str) -> Object | None:
        account = self._kube.find("ServiceAccount", name, namespace)
        if account and self.lag:
            metadata = account["metadata"]
            changed = max([metadata["creationTimestamp"], *(row["time"] for row in metadata.get("managedFields", []))])
            if changed > timestamp(self.lag):
                return None
        return account
