"""Karpenter's EC2NodeClasses, as far as their AMIs go."""

from dataclasses import dataclass

from msgspec import field

from ekshealth.observe.kinds import Kind
from ekshealth.observe.kube.lookups import ListObjects
from ekshealth.observe.records.meta import Condition, Part, Record


class _Term(Part, frozen=True):
    alias: str = ""
    ssm_parameter: str = ""


class _Spec(Part, frozen=True):
    ami_selector_terms: tuple[_Term, ...] = ()


class _Image(Part, frozen=True):
    id: str = ""


class _Status(Part, frozen=True):
    amis: tuple[_Image, ...] = ()
    conditions: tuple[Condition, ...] = ()


class NodeClass(Record, frozen=True):
    kind = "EC2NodeClass"
    spec: _Spec = field(default_factory=_Spec)
    status: _Status = field(default_factory=_Status)

    @property
    def alias(self) -> str | None:
        """Karpenter allows no other term beside one."""
        return next((term.alias for term in self.spec.ami_selector_terms if term.alias), None)


@dataclass(frozen=True)
class ListNodeClasses(ListObjects[NodeClass]):
    max_age = 60.0
    kind: Kind[NodeClass] = Kind("EC2NodeClass", "karpenter.k8s.aws/v1", "ec2nodeclasses", NodeClass)  # noqa: RUF009
