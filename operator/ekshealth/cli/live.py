"""One pass over a live cluster, for `check` and `repair`."""

from collections.abc import Callable
from dataclasses import replace

from ekshealth.api.resource import EKSHealth
from ekshealth.api.status import Status
from ekshealth.checks.scan import Gap
from ekshealth.cli.connection import Connection
from ekshealth.cli.progress import Progress
from ekshealth.cli.settings import NO_REGION, SUSPENDED, Settings, with_gaps
from ekshealth.observe.kube.client import KubeError
from ekshealth.observe.questions import Why
from ekshealth.observe.snapshot import Snapshot, current_time
from ekshealth.repair.assessment import Assessment, assess
from ekshealth.report.run import Run
from ekshealth.report.status import idle_status, status_of


class Session:
    def __init__(self, connection: Connection, settings: Settings, *, use_aws: bool) -> None:
        self._connection = connection
        self._settings = settings
        self._use_aws = use_aws
        self.observer = connection.observer(use_aws=use_aws)
        self.stored: EKSHealth | None = None
        """The cluster's own EKSHealth, as it was last read or written."""

    def reload(self) -> EKSHealth:
        """Raises KubeError if the cluster may have an EKSHealth that cannot be read."""
        self.stored = self._connection.stored_resource()
        return self._resource()

    def _resource(self) -> EKSHealth:
        resource = self._settings.over(self.stored)
        return replace(resource, spec=self._connection.aimed(resource.spec))

    def settle(
        self, resource: EKSHealth, judge: Callable[[Snapshot], Assessment], progress: Progress, doing: str | None = None
    ) -> Assessment:
        mirror = self.observer.mirror

        def tick() -> None:
            reading = "Waiting for the last answers" if mirror.fresh else f"Reading: {mirror.objects_read:,} objects"
            progress.show(doing or reading)

        return self.observer.settle(resource.spec, judge, tick=tick)

    def check(self) -> Run:
        gaps = []
        with Progress() as progress:
            progress.show("Connecting")
            try:
                resource = self.reload()
            except KubeError as error:
                resource = self._resource()
                if self._settings.spec is None:
                    gaps.append(Gap("What the EKSHealth declares", error.reason, Why.FAILING, error.source))
            if idle := idle_status(resource, current_time()):
                return replace(self.run(idle), cautions=[SUSPENDED])
            assessment = self.settle(resource, lambda snapshot: assess(snapshot, resource), progress)
        return self.run(status_of(with_gaps(assessment, gaps), capped=False), spec_unread=bool(gaps))

    def run(self, status: Status, *, spec_unread: bool = False) -> Run:
        cluster, context = status.cluster, self._connection.hints.context
        words = ["Cluster", cluster.name, cluster.region and f"in {cluster.region}"]
        subject = " ".join(filter(None, words)) + (f", Kubernetes {cluster.version}" if cluster.version else "")
        if self.stored:
            spec = "the cluster's EKSHealth"
        else:
            spec = "the defaults, since " + (
                "the EKSHealth could not be read" if spec_unread else "there is no EKSHealth"
            )
        notes = [
            ("Context", context or "this pod's service account"),
            ("Spec", self._settings.spec_file or spec),
            ("AWS", self._aws_note(cluster.name)),
        ]
        run = Run(status, subject, notes)
        return replace(run, cautions=[] if cluster.region or run.unknown else [NO_REGION])

    def _aws_note(self, cluster_name: str | None) -> str:
        if not self._use_aws:
            return "not asked (--no-aws)"
        if not cluster_name:
            return "not asked; give --cluster-name to ask it"
        profile = self._connection.profile
        return f"profile {profile}" if profile else "the default credentials"
