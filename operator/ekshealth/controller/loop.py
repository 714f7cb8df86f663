"""The one loop through which every trigger passes."""

import logging
import threading
import time
from collections.abc import Callable
from http import HTTPStatus
from time import monotonic

from ekshealth.api import KIND, NAME
from ekshealth.api.resource import EKSHealth
from ekshealth.controller.reconciler import Reconciler
from ekshealth.observe.kinds import EKS_HEALTHS
from ekshealth.observe.kube.client import KubeError
from ekshealth.observe.live import Observer
from ekshealth.observe.questions import Unread

log = logging.getLogger(__name__)

_DEBOUNCE = 0.05
_LONGEST_REST = 1.0
_RETRY_SECONDS = 2.0
_HEARTBEAT_SECONDS = 5.0
STALLED_AFTER = 300.0


class Loop:
    def __init__(
        self, observer: Observer, reconciler: Reconciler, leading: Callable[[], bool], take_over: Callable[[], None]
    ) -> None:
        """`take_over` clears up after a predecessor, before the first pass of each term."""
        self._observer = observer
        self._reconciler = reconciler
        self._leading = leading
        self._take_over = take_over
        self._in_office = False
        self._stopping = threading.Event()
        self._heartbeat = monotonic()
        self._full_pass_at = monotonic()
        self._epoch: tuple[str, str] | None = None
        self._rereading = True
        self._alarm: float | None = None
        self._idle_because: str | None = None

    @property
    def alive(self) -> bool:
        return monotonic() - self._heartbeat < STALLED_AFTER

    def stop(self) -> None:
        self._stopping.set()
        self._observer.wake()

    def run(self) -> None:
        due = False
        while not self._stopping.is_set():
            self._heartbeat = monotonic()
            due = self._observer.wait(0 if due else self._time_to_sleep()) or due
            self._follow_leadership()
            resource = self._resource()
            if resource is None:
                due = False
                continue
            self._reread_if_due(resource)
            reread = self._rereading and self._observer.settled
            if not self._observer.mirror.filled or not (due or reread or self._alarm_rang()):
                due = False
                continue
            started = monotonic()
            due = self._pass(resource, reread)
            # Under constant change this gathers events, and holds the loop to a third of a core.
            self._stopping.wait(min(_LONGEST_REST, max(_DEBOUNCE, 2 * (monotonic() - started))))

    def _follow_leadership(self) -> None:
        was_in_office, self._in_office = self._in_office, self._leading()
        if self._in_office and not was_in_office:
            self._take_over()

    def _time_to_sleep(self) -> float:
        if self._idle_because or not self._observer.mirror.filled:
            return _HEARTBEAT_SECONDS
        wake_at = self._full_pass_at if self._alarm is None else min(self._alarm, self._full_pass_at)
        return min(_HEARTBEAT_SECONDS, wake_at - monotonic())

    def _alarm_rang(self) -> bool:
        return self._alarm is not None and self._alarm <= monotonic()

    def _resource(self) -> EKSHealth | None:
        """None, with the reason logged once, if there is nothing to do."""
        table = self._observer.mirror.tables[EKS_HEALTHS]
        resource = None if isinstance(table, Unread) else table.get(("", NAME))
        reason = None
        if not self._in_office:
            reason = "Standing by: another replica leads"
        elif isinstance(table, KubeError) and table.status == HTTPStatus.NOT_FOUND:
            reason = "The CRD is not installed: `ekshealth crd | kubectl apply -f -`"
        elif isinstance(table, Unread):
            reason = f"Cannot read the {KIND}: {table.reason}"
        elif resource is None:
            reason = f"Waiting for an {KIND} named {NAME}"
        if reason:
            if reason != self._idle_because and self._observer.mirror.filled:
                log.info("%s", reason)
                self._idle_because = reason
            unreadable = (
                self._in_office and isinstance(table, Unread) and getattr(table, "status", 0) != HTTPStatus.NOT_FOUND
            )
            self._reconciler.stand_by(blind=unreadable)
            return None
        if self._idle_because:
            self._idle_because, self._alarm = None, 0.0
        return resource

    def _reread_if_due(self, resource: EKSHealth) -> None:
        epoch = resource.uid, resource.epoch
        if epoch == self._epoch and monotonic() < self._full_pass_at:
            return
        # At start the first lists are already under way.
        if self._epoch is not None or self._observer.mirror.filled:
            self._observer.read_afresh(costly_too=epoch != self._epoch)
        self._reconciler.forget_refusals()
        if self._rereading:
            # A source that never settles must not stop the report that each interval owes.
            self._reconciler.report_next_pass()
            self._alarm = 0.0
        self._epoch, self._rereading = epoch, True
        self._full_pass_at = monotonic() + resource.spec.period.total_seconds()

    def _pass(self, resource: EKSHealth, reread: bool) -> bool:
        """Returns whether another is due at once."""
        self._alarm = None
        try:
            outcome = self._reconciler.reconcile(resource, reread)
        except Unread as error:
            conflict = isinstance(error, KubeError) and error.status == HTTPStatus.CONFLICT
            log.log(logging.DEBUG if conflict else logging.WARNING, "The pass was cut short: %s", error.reason)
            self._retry()
            return False
        except Exception:
            log.exception("The pass failed")
            self._retry()
            return False
        self._rereading &= not outcome.complete
        if outcome.alarm:
            self._alarm = monotonic() + max(0.0, outcome.alarm.timestamp() - time.time())
        return outcome.wrote

    def _retry(self) -> None:
        self._alarm = monotonic() + _RETRY_SECONDS
        if self._observer.settled:
            self._stopping.wait(_LONGEST_REST)
