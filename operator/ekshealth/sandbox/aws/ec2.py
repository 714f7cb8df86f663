"""A stand-in for EC2's view of the nodes. moto's takes seconds to load, and cannot be told an instance's id."""

import re

from ekshealth.sandbox.aws.eks import NODE_ROLE, SUBNETS, VPC
from ekshealth.sandbox.aws.ssm import SsmStandIn
from ekshealth.sandbox.aws.wire import AwsError, Call, page
from ekshealth.sandbox.cluster import Cluster
from ekshealth.sandbox.manifests import Object

_FILTERS = {"instance-id": "InstanceId", "image-id": "ImageId", "subnet-id": "SubnetId", "vpc-id": "VpcId"}


class Ec2StandIn:
    def __init__(self, facts: Cluster, ssm: SsmStandIn) -> None:
        self._facts, self._ssm = facts, ssm
        self.reset()

    def reset(self) -> None:
        self.page_size = 1000
        self.instances: dict[str, Object] = {}  # by node name
        self.subnets: dict[str, Object] = {
            subnet: {
                "SubnetId": subnet,
                "VpcId": VPC,
                "AvailabilityZone": self._facts.region + "ab"[index],
                "CidrBlock": f"10.{index}.0.0/16",
                "AvailableIpAddressCount": 4000,
                "State": "available",
            }
            for index, subnet in enumerate(SUBNETS)
        }
        self.images: dict[str, Object] = {
            image: {
                "ImageId": image,
                "Name": name.removeprefix("/aws/service/").removesuffix("/image_id").replace("/", "-"),
                "Architecture": "arm64" if "arm64" in name else "x86_64",
                "State": "available",
                "Public": True,
                "CreationDate": "2025-12-09T00:00:00.000Z",
            }
            for name, image in self._ssm.parameters.items()
            if name.endswith("/image_id")
        }

    def add_instance(self, node: Object, profile: str = NODE_ROLE) -> None:
        """The instance behind a node, if its providerID names one. Its pods cannot reach the metadata service."""
        provider = re.fullmatch(r"aws:///([^/]+)/(i-\w+)", node["spec"].get("providerID") or "")
        if not provider:
            return
        zone, instance_id = provider.groups()
        ami = f"/aws/service/eks/optimized-ami/{self._facts.version}/amazon-linux-2023/x86_64/standard/recommended"
        self.instances[node["metadata"]["name"]] = {
            "InstanceId": instance_id,
            "ImageId": self._ssm.parameters.get(f"{ami}/image_id"),
            "InstanceType": "m6i.large",
            "State": {"Code": 16, "Name": "running"},
            "Placement": {"AvailabilityZone": zone},
            "VpcId": VPC,
            "SubnetId": SUBNETS[zone.endswith("b")],
            "IamInstanceProfile": {"Arn": self._facts.iam_arn(f"instance-profile/{profile}")},
            "MetadataOptions": {"HttpEndpoint": "enabled", "HttpTokens": "required", "HttpPutResponseHopLimit": 1},
        }

    def answer_describe_instances(self, call: Call) -> Object:
        found, token = self._select(call, self.instances, "InstanceId", "InvalidInstanceID.NotFound")
        return {"Reservations": [{"Instances": [instance]} for instance in found], "NextToken": token}

    def answer_describe_subnets(self, call: Call) -> Object:
        found, token = self._select(call, self.subnets, "SubnetId", "InvalidSubnetID.NotFound")
        return {"Subnets": found, "NextToken": token}

    def answer_describe_images(self, call: Call) -> Object:
        found, token = self._select(call, self.images, "ImageId", "InvalidAMIID.NotFound")
        return {"Images": found, "NextToken": token}

    def _select(self, call: Call, known: dict[str, Object], key: str, miss: str) -> tuple[list[Object], str | None]:
        items = list(known.values())
        if ids := set(call.listed(key)):
            if "MaxResults" in call.params:
                raise AwsError("InvalidParameterCombination", f"{key}s cannot be used with MaxResults")
            if missing := ids - {item[key] for item in items}:
                raise AwsError(miss, f"The ID '{', '.join(sorted(missing))}' does not exist")
            items = [item for item in items if item[key] in ids]
        for name, values in call.entries("Filter", "Name", "Value").items():
            if name not in _FILTERS:
                raise AwsError("InvalidParameterValue", f"the sandbox filters only by {', '.join(_FILTERS)}")
            items = [item for item in items if item.get(_FILTERS[name]) in values]
        return page(items, call.params.get("NextToken"), min(int(call.params.get("MaxResults", 1000)), self.page_size))
