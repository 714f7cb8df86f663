"""The wrong-registry drift, which tests of the repair machinery use because it needs nothing but Kubernetes."""

from ekshealth.sandbox import manifests

OREGON = "602401143452.dkr.ecr.us-west-2.amazonaws.com"
AGENT = "amazon/aws-network-policy-agent:v1.1.1"


def break_agent(box):
    box.set_image("DaemonSet", "aws-node", "kube-system", "aws-eks-nodeagent", f"{OREGON}/{AGENT}")


def agent_image(box):
    return box.kube.get("DaemonSet", "aws-node", "kube-system")["spec"]["template"]["spec"]["containers"][1]["image"]


def stray(name, namespace="default", kind="Deployment", **options):
    return manifests.workload(kind, name, namespace, image=f"{OREGON}/eks/tool:v1", **options)
