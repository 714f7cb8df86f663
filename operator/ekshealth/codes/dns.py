"""The codes of the DNS family."""

from ekshealth.api.spec import Action
from ekshealth.api.status import Family
from ekshealth.codes.entry import Code

STALE_DNS_ADDRESS = Code(
    "StaleDNSAddress",
    Family.DNS,
    summary="A workload or a node-local cache names an address that cluster DNS no longer has.",
    cause=(
        "The address was copied from a cluster with another service range, or the DNS Service was created again and "
        "got a new one. Look-ups sent there time out."
    ),
    evidence=(
        "dnsConfig.nameservers in workload templates, and node-local-dns's forward, bind and -localip. An address is "
        "stale if dns.stale lists it, if the DNS Service once had it, or if it is 10.100.0.10 or 172.20.0.10 and is "
        "used for cluster.local. The check is silent if dns.allowed lists it, or if a Service or a node-local cache "
        "offers DNS on it. A BridgeDNS Service does not count, since it will go."
    ),
    cure=(
        "Use the DNS Service's address, at the source of the manifest. Better, name no address: with dnsPolicy: "
        "ClusterFirst the kubelet supplies it, and dnsConfig can still set options such as ndots."
    ),
    actions=(Action.REPLACE_DNS_ADDRESS,),
)

COREDNS_UNAVAILABLE = Code(
    "CoreDNSUnavailable",
    Family.DNS,
    summary="CoreDNS has too few Ready pods, and no other finding says why.",
    cause=(
        "Its pods cannot be scheduled or created, or they crash. On a cluster with only Fargate, pods that were made "
        "before the Fargate profile, or that carry eks.amazonaws.com/compute-type: ec2, stay Pending for ever."
    ),
    evidence=(
        "The pods of the workloads that the DNS Service selects, once they have been unready for the grace period. "
        "Critical with none Ready, else a Warning. Silent if every node is an Auto Mode node, which runs its own."
    ),
    cure=(
        "Read the pod's events or log, as the hint shows. Do not restart CoreDNS and kube-proxy at the same time: "
        "nodes can keep sending queries to pods that are gone."
    ),
)

DNS_SERVICE_MISSING = Code(
    "DNSServiceMissing",
    Family.DNS,
    summary="The Service in front of CoreDNS does not exist.",
    cause="It was deleted, or cluster DNS has a Service of another name than dns.service gives.",
    evidence=(
        "The Service that dns.service names, if CoreDNS is installed or the Service was seen before. Silent if every "
        "node is an Auto Mode node."
    ),
    cure=(
        "Create it again, and set clusterIP to its former address. Left unset it gets a random one, which no kubelet "
        "hands out."
    ),
)
