"""A GitLab job runs Terraform as the node's role, although AWS_ROLE_ARN is set. In fact because it is."""

import time
from typing import Any

from ekshealth.sandbox import manifests
from ekshealth.sandbox.box import NODES, Sandbox

NAMESPACE, ACCOUNT = "ci", "terraform"


def role_arn(box: Sandbox) -> str:
    return box.cluster.iam_arn(f"role/{ACCOUNT}")


def SPEC(box: Sandbox) -> dict[str, Any]:
    runner = {"name": "gitlab", "namespace": NAMESPACE, "serviceAccount": ACCOUNT, "roleArn": role_arn(box)}
    return {"cluster": {"name": box.cluster.name}, "runners": [runner]}


def prepare(box: Sandbox) -> None:
    """A role and an account that are right in every way, on nodes whose pods can reach the node's role."""
    box.namespace(NAMESPACE)
    role = box.aws.irsa_role(ACCOUNT, NAMESPACE, ACCOUNT)
    box.kube.apply(manifests.service_account(ACCOUNT, NAMESPACE, role))
    _set_hop_limit(box, 2)


def start_job(box: Sandbox, number: int, variables: dict[str, str] | None = None) -> str:
    """A pod as GitLab Runner makes it: the job's variables become the environment of its containers."""
    name = f"runner-x7k2-project-12-concurrent-0-{number}"
    containers = [manifests.container(container, env=variables) for container in ("build", "helper")]
    spec: dict[str, Any] = {"serviceAccountName": ACCOUNT, "restartPolicy": "Never", "nodeName": NODES[0]}
    labels = {"job.runner.gitlab.com/pod": name}
    box.kube.create(manifests.pod(name, NAMESPACE, labels=labels, containers=containers, **spec))
    return name


def cause(box: Sandbox) -> None:
    prepare(box)
    start_job(box, 1, {"AWS_ROLE_ARN": role_arn(box)})


def cure(box: Sandbox) -> None:
    """Runs the job again without the variable, and cuts pods off from the node's role, as NodeRoleExposed asks."""
    _set_hop_limit(box, 1)
    for pod in box.kube.list("Pod", NAMESPACE, labels="job.runner.gitlab.com/pod"):
        box.kube.delete("Pod", pod["metadata"]["name"], NAMESPACE)
    time.sleep(1)  # creation times are in whole seconds, and only a later job clears the finding
    start_job(box, 2)


def _set_hop_limit(box: Sandbox, hops: int) -> None:
    for instance in box.aws.ec2.instances.values():
        instance["MetadataOptions"]["HttpPutResponseHopLimit"] = hops
