"""The registry is right, and aws-node still fails with `no basic auth credentials`: the nodes' role may not pull."""

from typing import Any

from ekshealth.sandbox import Sandbox

POLICY = "AmazonEC2ContainerRegistryPullOnly"
SPEC: dict[str, Any] = {"cluster": {"name": "prod"}}


def cause(box: Sandbox) -> None:
    """Takes the pull policy off the role. From then on the kubelets pull only if IAM lets them."""
    arn = box.aws.managed_policy_arn(POLICY)
    box.aws.client("iam").detach_role_policy(RoleName=box.aws.node_role, PolicyArn=arn)
    box.kubelets.fail_pull(
        image=f"{box.registry}/*",
        when=lambda pod: not box.aws.allows(box.aws.node_role_arn, "ecr:GetAuthorizationToken"),
        ago=600,
    )


def cure(box: Sandbox) -> None:
    """Attaches the policy, and has the kubelets try again."""
    arn = box.aws.managed_policy_arn(POLICY)
    box.aws.client("iam").attach_role_policy(RoleName=box.aws.node_role, PolicyArn=arn)
    box.kubelets.rejudge()
