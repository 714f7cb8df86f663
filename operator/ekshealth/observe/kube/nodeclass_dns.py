"""The resolver that a Karpenter node class gives its nodes."""

from msgspec import field

from ekshealth.observe.kinds import Kind
from ekshealth.observe.kube.lookups import ListObjects
from ekshealth.observe.records.meta import Part, Record


class _Kubelet(Part, frozen=True):
    cluster_dns: tuple[str, ...] = field(default=(), name="clusterDNS")


class _Spec(Part, frozen=True):
    kubelet: _Kubelet = field(default_factory=_Kubelet)


class NodeClassDNS(Record, frozen=True):
    kind = "EC2NodeClass"
    spec: _Spec = field(default_factory=_Spec)


NODE_CLASS_RESOLVERS = ListObjects(Kind("EC2NodeClass", "karpenter.k8s.aws/v1", "ec2nodeclasses", NodeClassDNS))
