"""Infrastructure code that builds an AMI's SSM path from a version which was never set."""

from typing import Any

from ekshealth.sandbox import Sandbox

PATH = "/aws/service/eks/optimized-ami/undefined/amazon-linux-2/recommended/image_id"
# The look-up leaves nothing in the cluster, so `cause` declares it on the EKSHealth, which must exist by then.
SPEC: dict[str, Any] = {"cluster": {"name": "prod"}}


def cause(box: Sandbox) -> None:
    _declare(box, PATH)


def cure(box: Sandbox) -> None:
    """Declares the path that the finding's hint ends with."""
    findings = box.kube.get("EKSHealth", "cluster")["status"]["findings"]
    [hint] = [finding["hint"] for finding in findings if finding["code"] == "AMILookupInvalid"]
    _declare(box, hint.splitlines()[-1])


def _declare(box: Sandbox, path: str) -> None:
    box.kube.patch("EKSHealth", "cluster", body={"spec": {"amis": [{"parameter": path}]}}, type="merge")
