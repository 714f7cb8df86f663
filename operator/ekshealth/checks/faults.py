"""What a check yields."""

from dataclasses import dataclass
from datetime import datetime

from ekshealth.api.status import Affected, ObjectRef, ResolvedAMI, Severity, SoundJob
from ekshealth.checks.proposals import Proposal
from ekshealth.codes.entry import Code


@dataclass(frozen=True)
class Fault:
    code: Code
    severity: Severity
    object: ObjectRef
    message: str
    """Must not hold the current time or an age, or the status would be rewritten at every pass."""
    hint: str | None = None
    """A line of advice. Each further line is a command, built with `text.command`, or a setting to paste.

    The proposal's own command is added to it.
    """
    evidence: tuple[str, ...] = ()
    affected: Affected | None = None
    proposal: Proposal | None = None
    since: datetime | None = None
    """When it began, if an object's own timestamps tell."""
    last_seen: datetime | None = None
    breaks: tuple[ObjectRef, ...] = ()
    """The objects that are out of order because of this."""
    follows: tuple[ObjectRef, ...] = ()
    """If another fault breaks one of these, this one is only listed as its effect."""
    effects: tuple[str, ...] = ()

    @property
    def key(self) -> tuple[str, ObjectRef]:
        return self.code.name, self.object


@dataclass(frozen=True)
class Sound:
    """Evidence of health, for the family's condition to show while it is True."""

    evidence: str


Outcome = Fault | Sound | ResolvedAMI | SoundJob
