"""The codes of the Images family."""

from ekshealth.api.spec import Action
from ekshealth.api.status import Family
from ekshealth.codes.entry import Code

WRONG_REGISTRY = Code(
    "WrongRegistry",
    Family.IMAGES,
    summary="An add-on image comes from another region's AWS registry.",
    cause=(
        "AWS keeps the add-on images in one registry for each region, and many regions have an account of their own. "
        "Upstream manifests and charts name us-west-2, and tools often change only some of the images. Such a pull "
        "works within a partition if nodes can reach the internet. It fails across partitions, behind VPC endpoints, "
        "and under a policy that limits regions."
    ),
    evidence=(
        "The host of every container and init container in workload templates, against the cluster's region, and "
        "whether pods run or fail to pull that image. Hosts outside AWS's add-on accounts are never judged, nor is an "
        "image that an admission webhook rewrites into one that runs."
    ),
    cure="Change the account, region and suffix together, at the source of the manifest. Keep the repository and tag.",
    actions=(Action.RELOCATE_IMAGE, Action.RELOCATE_WORKING_IMAGE),
)
