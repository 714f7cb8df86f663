"""An EKS-like cluster on loopback: a real Kubernetes control plane, with stand-ins for nodes and AWS."""

from ekshealth.sandbox.box import Sandbox
from ekshealth.sandbox.kube import KubeError
from ekshealth.sandbox.processes import SandboxError
from ekshealth.sandbox.programs import NoBuildError, program
from ekshealth.sandbox.waiting import wait_until

__all__ = ["KubeError", "NoBuildError", "Sandbox", "SandboxError", "program", "wait_until"]
