"""A workload whose service account has a role, and records of repairs towards that role."""

from datetime import timedelta

from ekshealth.api.status import ObjectRef, RepairRecord
from tests.support.identity import IdentityWorld, arn, trusting
from tests.support.world import NOW

ROLE = arn("app")
ACCOUNT = ObjectRef(kind="ServiceAccount", namespace="kube-system", name="aws-node")


def app(aws=False, kind="Deployment", name="app", namespace="apps", role=ROLE):
    world = IdentityWorld(aws)
    world.role("app", trusting(f"{namespace}:{name}"))
    world.account(namespace, name, role)
    return world, world.workload(kind, name, namespace, serviceAccountName=name)


def record(action, target, seconds_ago, result="Succeeded"):
    time = NOW - timedelta(seconds=seconds_ago)
    return RepairRecord(action=action, object=target, before="", after=ROLE, time=time, result=result)
