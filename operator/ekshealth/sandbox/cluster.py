"""The facts about the sandbox's cluster that all its parts share.

They are written out here, and not taken from the operator's tables, so that a mistake there shows in a test.
"""

import ipaddress
from dataclasses import dataclass

from ekshealth.sandbox import manifests
from ekshealth.sandbox.programs import KUBERNETES_VERSION

_PARTITIONS = {
    "us-gov-": "aws-us-gov",
    "cn-": "aws-cn",
    "us-iso-": "aws-iso",
    "us-isob-": "aws-iso-b",
    "eu-isoe-": "aws-iso-e",
    "us-isof-": "aws-iso-f",
    "eusc-": "aws-eusc",
}
_COMMERCIAL = ("us-east-1", "us-east-2", "us-west-1", "us-west-2", "eu-west-1", "eu-central-1", "ap-southeast-2")
REGISTRIES = {
    region: f"{account}.dkr.ecr.{region}.{suffix}"
    for region, account, suffix in (
        *((region, "602401143452", "amazonaws.com") for region in _COMMERCIAL),
        ("af-south-1", "877085696533", "amazonaws.com"),
        ("ap-east-1", "800184023465", "amazonaws.com"),
        ("us-gov-west-1", "013241004608", "amazonaws.com"),
        ("us-gov-east-1", "151742754352", "amazonaws.com"),
        ("cn-north-1", "918309763551", "amazonaws.com.cn"),
        ("cn-northwest-1", "961992271922", "amazonaws.com.cn"),
        ("us-iso-east-1", "725322719131", "c2s.ic.gov"),
        ("us-isob-east-1", "187977181151", "sc2s.sgov.gov"),
        ("eu-isoe-west-1", "249663109785", "cloud.adc-e.uk"),
        ("us-isof-south-1", "676585237158", "csp.hci.ic.gov"),
        ("eusc-de-east-1", "877088126301", "amazonaws.eu"),
    )
}


def partition_of(region: str) -> str:
    return next((partition for prefix, partition in _PARTITIONS.items() if region.startswith(prefix)), "aws")


@dataclass(frozen=True)
class Cluster:
    region: str = "us-gov-west-1"
    service_cidr: str = "172.20.0.0/16"
    name: str = "prod"
    account: str = "111122223333"
    version: str = KUBERNETES_VERSION

    def __post_init__(self) -> None:
        if self.region not in REGISTRIES:
            raise ValueError(f"the sandbox has no region {self.region!r}; choose from {', '.join(REGISTRIES)}")
        ipaddress.ip_network(self.service_cidr)

    @property
    def partition(self) -> str:
        return partition_of(self.region)

    @property
    def registry(self) -> str:
        return REGISTRIES[self.region]

    @property
    def ipv6(self) -> bool:
        return ":" in self.service_cidr

    @property
    def dns_address(self) -> str:
        return manifests.dns_address(self.service_cidr)

    @property
    def issuer(self) -> str:
        return f"https://oidc.eks.{self.registry.partition('.ecr.')[2]}/id/5A4DB0C5A4DB0C5A4DB0C5A4DB0C5A4D"

    def iam_arn(self, resource: str) -> str:
        return f"arn:{self.partition}:iam::{self.account}:{resource}"

    def eks_arn(self, resource: str) -> str:
        return f"arn:{self.partition}:eks:{self.region}:{self.account}:{resource}"
