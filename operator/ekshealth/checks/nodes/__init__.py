"""The checks of the Nodes family."""

from ekshealth.checks.nodes.families import ending_families
from ekshealth.checks.nodes.health import unhealthy_groups
from ekshealth.checks.nodes.karpenter import node_class_images
from ekshealth.checks.nodes.lookups import declared_lookups
from ekshealth.checks.nodes.skew import kube_proxy_skew, kubelet_skew
from ekshealth.checks.scan import Check

CHECKS: tuple[Check, ...] = (
    Check("AMI look-ups", declared_lookups),
    Check("AMI families", ending_families),
    Check("Karpenter node classes", node_class_images),
    Check("Managed node groups", unhealthy_groups),
    Check("Kubelet versions", kubelet_skew),
    Check("kube-proxy's version", kube_proxy_skew),
)
