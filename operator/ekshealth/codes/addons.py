"""The codes of the Addons family."""

from ekshealth.api.status import Family
from ekshealth.codes.entry import Code

ADDON_UNAVAILABLE = Code(
    "AddonUnavailable",
    Family.ADDONS,
    summary="Pods of an add-on are down, and no other finding says why.",
    cause=(
        "A container crashes or fails its readiness probe, or a pod cannot be scheduled or created. When only some "
        "nodes are hit, the cause is often what they share, such as a new AMI release. When only the newest pods are "
        "hit, it is the last change to the workload."
    ),
    evidence=(
        "The pods of aws-node, kube-proxy, the Pod Identity agent, the EBS and EFS drivers, the load balancer "
        "controller and node-local-dns in kube-system. A pod counts once it has been unready for the grace period. "
        "Pods on new, deleted or silent nodes do not count, nor does a workload that wants no pods. A Deployment that "
        "still has an available replica is a Warning."
    ),
    cure=(
        "Read one pod's events and the log of its last crash. If the evidence names an OS image or AMI, return that "
        "node group to its previous release. If a rollout has stalled, undo it."
    ),
)
