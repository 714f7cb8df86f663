"""`ekshealth check -f`: one pass over files."""

from collections.abc import Iterator

from pydantic import ValidationError

from ekshealth.api.spec import ClusterSpec
from ekshealth.checks.scan import Gap
from ekshealth.cli.options import stop
from ekshealth.cli.progress import Progress
from ekshealth.cli.settings import NO_REGION, SUSPENDED, Settings, region_variable, with_gaps
from ekshealth.eks.registries import addon_registry
from ekshealth.observe.files_bundle import Bundle, read_bundle
from ekshealth.observe.files_text import BadInput
from ekshealth.observe.kinds import NODES
from ekshealth.observe.live import region_from_environment
from ekshealth.observe.questions import Unread
from ekshealth.observe.snapshot import Snapshot, current_time
from ekshealth.repair.assessment import assess
from ekshealth.report.run import Run
from ekshealth.report.status import idle_status, status_of
from ekshealth.text import counted


def _default_region() -> str | None:
    """A variable that holds something other than a region is neither used nor shown."""
    try:
        return ClusterSpec(region=region_from_environment()).region
    except ValidationError:
        return None


def _region_origin(settings: Settings, declared: str | None, snapshot: Snapshot) -> str | None:
    """None for the environment."""
    if declared:
        return "--region" if settings.region else "the spec"
    return "the nodes' labels" if not isinstance(snapshot.tables[NODES], Unread) and snapshot.node_regions else None


def _cautions(bundle: Bundle, region: str | None, origin: str | None) -> Iterator[str]:
    if region is None:
        yield NO_REGION
    elif addon_registry(region) is None:
        yield f"Image registries were NOT checked: the add-on registry of {region} is not known."
    if region and not origin:
        yield f"The region is {region}, from ${region_variable()}. Give --region if these files are for another."
    if bundle.replaced:
        yield (
            f"NOT checked: {counted(bundle.replaced, 'workload')} that a later one of the same name replaces. "
            "Check each environment on its own."
        )


def check_files(paths: list[str], settings: Settings) -> Run:
    try:
        with Progress() as progress:
            bundle = read_bundle(paths, lambda count: progress.show(f"Reading: {count:,} objects"))
        found, place = (None if settings.spec else bundle.resource()) or (None, None)
    except BadInput as error:
        stop(str(error))
    resource = settings.over(found)
    files = bundle.files[0] if len(bundle.files) == 1 else counted(len(bundle.files), "file")
    subject = f"{counted(bundle.count, 'object')} in {files}"
    notes = [("Spec", str(source))] if (source := settings.spec_file or place) else []
    if idle := idle_status(resource, current_time()):
        return Run(idle, subject, notes, [SUSPENDED], files=bundle.files)

    snapshot = bundle.documents.snapshot(current_time(), _default_region())
    gaps = (Gap(what, reason, why, "files") for what, reason, why in bundle.omissions)
    status = status_of(with_gaps(assess(snapshot, resource), gaps), capped=False)
    region = status.cluster.region
    origin = _region_origin(settings, resource.spec.cluster.region, snapshot)
    notes.insert(0, ("Region", f"{region}, from {origin or '$' + region_variable()}" if region else "NOT KNOWN"))
    cautions = list(_cautions(bundle, region, origin))
    return Run(status, subject, notes, cautions, files=bundle.files, place_of=bundle.place_of)
