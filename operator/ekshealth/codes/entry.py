"""One entry of the catalogue."""

from dataclasses import dataclass

from ekshealth.api.spec import Action
from ekshealth.api.status import Family


@dataclass(frozen=True)
class Code:
    name: str
    family: Family
    summary: str
    """One line."""
    cause: str
    evidence: str
    """What is looked at, and when the check stays silent."""
    cure: str
    actions: tuple[Action, ...] = ()
