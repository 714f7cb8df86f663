"""The codes of the Nodes family."""

from ekshealth.api.status import Family
from ekshealth.codes.entry import Code

AMI_LOOKUP_INVALID = Code(
    "AMILookupInvalid",
    Family.NODES,
    summary="A look-up of a node image finds no usable AMI.",
    cause=(
        "Infrastructure code builds an SSM path from a Kubernetes version, a family and an architecture. An unset "
        "version becomes `undefined`, YAML turns 1.30 into 1.3, and amd64 is written for x86_64. SSM answers them all "
        "with ParameterNotFound, as it does for a family or a pinned release that has no image for that version."
    ),
    evidence=(
        "Each entry of spec.amis and each Karpenter EC2NodeClass. The path's form is judged without AWS. With AWS, SSM "
        "is asked for it and EC2 for the image that it names. A failed look-up leaves no trace in the cluster, so one "
        "that spec.amis does not declare cannot be seen. Parameters outside /aws/service/ are never read."
    ),
    cure=(
        "Use the path in the hint, in your infrastructure code and in spec.amis; `ekshealth ami` prints it too. For a "
        "node class, pin a release that exists: `@latest` would replace every node of the class."
    ),
)

AMI_FAMILY_UNSUPPORTED = Code(
    "AMIFamilyUnsupported",
    Family.NODES,
    summary="An AMI family has no image for this Kubernetes version, or for the next.",
    cause="Amazon Linux 2 ends at Kubernetes 1.32. Its nodes keep running, but cannot follow the control plane.",
    evidence=(
        "The amiType of managed node groups, the alias of Karpenter node classes, spec.amis, and the OS image that "
        "nodes report. A Warning at the family's last version, and Critical after it. The OS image alone gives only a "
        "Warning, since the AMI may be your own. CUSTOM groups, Fargate and hybrid nodes are not judged."
    ),
    cure=(
        "Create a group on AL2023 or Bottlerocket and drain the old one. AL2023 takes a NodeConfig in place of "
        "bootstrap.sh, and its default metadata hop limit of 1 cuts off pods that rely on the node's role."
    ),
)

NODE_GROUP_UNHEALTHY = Code(
    "NodeGroupUnhealthy",
    Family.NODES,
    summary="EKS reports a health issue on a managed node group.",
    cause=(
        "Instances fail to launch or to join, or something that the group needs was deleted. An instance that never "
        "joins has no Node object, so Kubernetes shows nothing."
    ),
    evidence=(
        "health.issues and the status of every managed node group. Critical if the issue keeps nodes from launching or "
        "joining, otherwise a Warning. Groups that are being deleted are not judged."
    ),
    cure="Follow the hint for the issue's code. EKS can take some minutes to clear an issue once it is cured.",
)

VERSION_SKEW = Code(
    "VersionSkew",
    Family.NODES,
    summary="A kubelet or kube-proxy is too far from the control plane's version.",
    cause=(
        "Upgrading the control plane, which EKS also does by itself at the end of support, moves neither nodes nor "
        "kube-proxy. They may trail it by three minor versions (two before 1.25) and may never be newer."
    ),
    evidence=(
        "Kubelet versions by node group, the tag of kube-proxy's image, and the versions in spec.amis. Critical "
        "outside the policy, and a Warning if the next upgrade would break it. Kubelets two versions behind are Info. "
        "Nothing else is reported for being old."
    ),
    cure="Upgrade the nodes or kube-proxy before the control plane moves again.",
)
