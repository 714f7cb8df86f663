"""Decides what became of the repairs that were made."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

import msgspec

from ekshealth.api.resource import EKSHealth
from ekshealth.api.status import ObjectRef, RepairRecord, Result
from ekshealth.checks.proposals import Proposal
from ekshealth.observe.kinds import REPAIRABLE
from ekshealth.observe.kube.lookups import GetObject
from ekshealth.observe.questions import Unread
from ekshealth.observe.records.meta import Repairable
from ekshealth.observe.records.pods import Pod
from ekshealth.observe.records.workloads import StatefulSet, Workload
from ekshealth.observe.snapshot import Snapshot
from ekshealth.repair.history import (
    CONTEST_WINDOW,
    REVERTS_TOLERATED,
    closed,
    counts_as_revert,
    made,
    recorded,
    revision_of,
)
from ekshealth.text import command, counted

Subject = tuple[str, ObjectRef]
"""An action and its target."""

# A write that got no answer may still be on its way.
_WRITE_IN_FLIGHT = timedelta(seconds=5)


def find_target(snapshot: Snapshot, ref: ObjectRef) -> Repairable | None:
    kind = REPAIRABLE[ref.kind]
    if kind in snapshot.tables:
        return snapshot.table(kind).get((ref.namespace or "", ref.name))
    return snapshot.ask(GetObject(kind, ref.namespace, ref.name))


def _contains(value: Any, patch: Any) -> bool:
    if isinstance(patch, dict):
        return isinstance(value, dict) and all(_contains(value.get(key), part) for key, part in patch.items())
    if isinstance(patch, list):
        items = list(value or ())
        merged_by_name = bool(patch) and isinstance(patch[0], dict)
        return all(any(_contains(item, part) for item in items) for part in patch) if merged_by_name else items == patch
    return bool(value == patch)


def in_place(record: RepairRecord, target: Repairable | None) -> bool:
    """Whether the target still holds what the repair wrote."""
    if record.verb == "create":
        return target is not None
    same = target is not None and target.uid == record.uid
    if record.verb == "delete":
        return not same
    return same and _contains(msgspec.to_builtins(target), json.loads(record.patch or "{}"))


@dataclass
class Verifier:
    snapshot: Snapshot
    resource: EKSHealth
    proposed: Mapping[Subject, Proposal]
    """The repairs that the checks are asking for now."""
    alarms: list[datetime] = field(default_factory=list)

    def settled_history(self) -> list[RepairRecord]:
        history = []
        for record in self.resource.status.repair_history:
            settled: RepairRecord | None = record
            # No verdict is drawn from a partial view, not even at the deadline.
            with suppress(Unread):
                settled = self._settle(record) if record.open else record
            if settled:
                history.append(settled)
        return self._with_relapses(history)

    def _passed(self, moment: datetime) -> bool:
        if moment > self.snapshot.now:
            self.alarms.append(moment)
        return moment <= self.snapshot.now

    def _settle(self, record: RepairRecord) -> RepairRecord | None:
        target = find_target(self.snapshot, record.object)
        holds = in_place(record, target)
        if record.result is Result.FAILED:
            return self._settle_undo(record, holds)
        if not holds and record.result is Result.PENDING and _never_made(record, target):
            return None if self._passed(record.time + _WRITE_IN_FLIGHT) else record
        if not holds:
            gone = target is None or target.uid != record.uid
            return closed(record, Result.REVERTED, "The object was deleted." if gone else "Someone changed it again.")
        if not isinstance(target, Workload):
            return closed(record, Result.SUCCEEDED, "The change is in place.")
        if target.will_not_roll:
            return closed(record, Result.SUCCEEDED, f"The template is changed, but {target.will_not_roll}.")
        return self._settle_rollout(made(record), target)

    def _settle_undo(self, record: RepairRecord, holds: bool) -> RepairRecord:
        message = record.message or ""
        if not holds:
            return closed(record, Result.FAILED, message, undone=True)
        if self.resource.spec.repairs.mode == "DryRun" or self.resource.repairs_disabled:
            return closed(record, Result.FAILED, f"{message} Repairs are off, so it stays in place.", undone=None)
        return record

    def _settle_rollout(self, record: RepairRecord, workload: Workload) -> RepairRecord:
        available = f"{workload.available} of {counted(workload.desired, 'pod')} available"
        # A restart has no field to judge it by, only whether its fault goes.
        cured = record.undo is not None or (record.action, record.object) not in self.proposed
        if workload.up_to_date and workload.available >= workload.desired and cured:
            return closed(record, Result.SUCCEEDED, f"Rolled out: {available}.")
        patience = self.resource.spec.repairs.time_to_verify
        pods = self.snapshot.pods_by_workload.get((workload.kind, workload.namespace, workload.name), ())
        blocked = _blocked_by_old_pod(record, workload, pods)
        if not self._passed(record.time + patience):
            return record.model_copy(update={"message": blocked})

        new = [pod for pod in pods if pod.active and pod.created and pod.created >= record.time]
        working = any(pod.ready for pod in new)
        stuck_since = self.snapshot.now - min(self.resource.spec.grace, patience / 2)
        stuck = any(not pod.ready and pod.since and pod.since <= stuck_since for pod in new)
        # Neither a workload that was scaled down, nor a long rollout whose new pods come up, is worse off.
        worse = workload.available < min(record.available_before or 0, workload.desired) and (stuck or not working)
        if working and cured and not worse:
            return closed(record, Result.SUCCEEDED, f"Its new pods are ready, with {available} so far.")
        failed = {"result": Result.FAILED, "epoch": self.resource.epoch}
        if worse and record.undo:
            message = f"It left {available}, down from {record.available_before}."
            return self._settle_undo(record.model_copy(update=failed | {"message": message, "undone": False}), True)
        message = f"{'The fault remains' if working else 'No new pod became ready in time'}, with {available}."
        return closed(record, Result.FAILED, blocked or message, epoch=self.resource.epoch)

    def _with_relapses(self, history: list[RepairRecord]) -> list[RepairRecord]:
        """Marks each success whose fault is back, and latches what has been reverted too often."""
        now, epoch = self.snapshot.now, self.resource.epoch
        positions: dict[Subject, list[int]] = {}
        for position, record in enumerate(history):
            proposal = self.proposed.get((record.action, record.object))
            # A rival may put back another tag each time. Elsewhere another value is another repair.
            if proposal and (isinstance(proposal.target, Workload) or recorded(proposal.after) == record.after):
                positions.setdefault((record.action, record.object), []).append(position)
        for newest, *older in positions.values():
            record = history[newest]
            if record.result is Result.SUCCEEDED and now - record.time < CONTEST_WINDOW:
                history[newest] = record = closed(record, Result.REVERTED, "The fault came back.")
            reverts = sum(counts_as_revert(history[position], now, epoch) for position in (newest, *older))
            if reverts >= REVERTS_TOLERATED:
                history[newest] = record.model_copy(update={"contested": True})
        return history


def _blocked_by_old_pod(record: RepairRecord, workload: Workload, pods: Sequence[Pod]) -> str | None:
    """An ordered StatefulSet waits for a broken pod for ever, and ekshealth deletes no pod of a user's."""
    if not isinstance(workload, StatefulSet) or workload.spec.pod_management_policy != "OrderedReady":
        return None
    old = [pod.name for pod in pods if pod.active and not pod.ready and pod.created and pod.created <= record.time]
    if workload.up_to_date or not old:
        return None
    delete = command("kubectl", "-n", workload.namespace, "delete", "pod", *sorted(old)[:5])
    return f"The template is changed, but a StatefulSet does not replace a pod that is not ready. Run: {delete}"


def _never_made(record: RepairRecord, target: Repairable | None) -> bool:
    """When in doubt it counts as made and reverted, which errs towards fewer writes."""
    if target is None or target.uid != record.uid:
        return record.verb == "create"
    # Making and reverting a change to a template take a generation each.
    allowance = 1 if target.metadata.generation else 0
    return int(revision_of(target)) <= int(record.revision or 0) + allowance
