"""A node group whose user data came from another cluster, and with it that cluster's DNS address."""

from typing import Any

from ekshealth.sandbox import Sandbox

GROUP = "batch"
STALE = "10.100.0.10"
SPEC: dict[str, Any] = {"dns": {"stale": [STALE]}}


def cause(box: Sandbox) -> None:
    box.add_node("batch-1", group=GROUP, cluster_dns=STALE)


def cure(box: Sandbox) -> None:
    """Replaces the node with one from corrected user data."""
    box.add_node("batch-2", group=GROUP)
    box.kubelets.remove_node("batch-1")
