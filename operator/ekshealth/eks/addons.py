"""The workloads in kube-system that are EKS add-ons."""

ADDON_NAMESPACE = "kube-system"

# In the order in which they are rolled: each needs the ones before it.
CORE_ADDONS = ("aws-node", "kube-proxy", "coredns")

# Each workload's name, with that of the managed add-on that may own it.
ADDON_WORKLOADS: dict[str, str | None] = {
    "aws-node": "vpc-cni",
    "kube-proxy": "kube-proxy",
    "coredns": "coredns",
    "eks-pod-identity-agent": "eks-pod-identity-agent",
    "ebs-csi-controller": "aws-ebs-csi-driver",
    "ebs-csi-node": "aws-ebs-csi-driver",
    "efs-csi-controller": "aws-efs-csi-driver",
    "efs-csi-node": "aws-efs-csi-driver",
    "aws-load-balancer-controller": None,
    "node-local-dns": None,
}
