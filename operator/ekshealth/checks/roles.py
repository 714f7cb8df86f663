"""Which IAM role a node acts as."""

from collections.abc import Sequence

from ekshealth.checks.scan import Scan
from ekshealth.observe.aws.eks import DescribeNodeGroup
from ekshealth.observe.aws.instances import DescribeInstance, Instance, ProfileRole
from ekshealth.observe.records.cluster import Node


def sample_instance(scan: Scan, nodes: Sequence[Node]) -> Instance | None:
    """The instance of one of a group's nodes: the oldest, so that the question seldom changes."""
    on_ec2 = [node for node in nodes if node.instance_id and not node.gone]
    oldest = min(on_ec2, key=lambda node: (node.metadata.creation_timestamp or scan.now, node.name), default=None)
    return scan.ask(DescribeInstance(oldest.instance_id)) if oldest and oldest.instance_id else None


def node_role(scan: Scan, nodes: Sequence[Node]) -> str | None:
    """The role's ARN for EC2 nodes of one group, or None if they have none."""
    managed = nodes[0].managed_group
    if managed and (group := scan.ask(DescribeNodeGroup(managed))):
        return group.role_arn
    instance = sample_instance(scan, nodes)
    return scan.ask(ProfileRole(instance.profile_arn)) if instance and instance.profile_arn else None
