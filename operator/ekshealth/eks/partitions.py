"""AWS partitions. Credentials from one are worth nothing in another."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Partition:
    name: str
    region_prefix: str
    dns_suffix: str
    dual_stack_ecr_suffix: str | None = None

    def ecr_suffix(self, dual_stack: bool) -> str | None:
        return self.dual_stack_ecr_suffix if dual_stack else self.dns_suffix


PARTITIONS = (
    Partition("aws", "us|eu|ap|sa|ca|me|af|il|mx", "amazonaws.com", "on.aws"),
    Partition("aws-us-gov", "us-gov", "amazonaws.com", "on.aws"),
    Partition("aws-cn", "cn", "amazonaws.com.cn", "on.amazonwebservices.com.cn"),
    Partition("aws-eusc", "eusc-de", "amazonaws.eu"),
    Partition("aws-iso", "us-iso", "c2s.ic.gov"),
    Partition("aws-iso-b", "us-isob", "sc2s.sgov.gov"),
    Partition("aws-iso-e", "eu-isoe", "cloud.adc-e.uk"),
    Partition("aws-iso-f", "us-isof", "csp.hci.ic.gov"),
)
ECR_SUFFIXES = frozenset(filter(None, (p.ecr_suffix(dual) for p in PARTITIONS for dual in (False, True))))


def partition_of(region: str) -> Partition | None:
    return next((p for p in PARTITIONS if re.fullmatch(rf"({p.region_prefix})-[a-z]+-[0-9]+", region)), None)
