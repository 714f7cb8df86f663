"""The checks of the DNS family."""

from ekshealth.checks.dns.corefiles import coredns_corefile
from ekshealth.checks.dns.kubelets import node_resolvers
from ekshealth.checks.dns.nodelocal import node_local_dns
from ekshealth.checks.dns.outage import outages
from ekshealth.checks.dns.permissions import coredns_permissions
from ekshealth.checks.dns.pinned import stale_pins
from ekshealth.checks.scan import Check

CHECKS: tuple[Check, ...] = (
    Check("CoreDNS's pods", outages),
    Check("CoreDNS's Corefile", coredns_corefile),
    Check("CoreDNS's permissions", coredns_permissions),
    Check("node-local-dns", node_local_dns),
    Check("Resolvers that workloads pin", stale_pins),
    Check("Resolvers that nodes hand out", node_resolvers),
)
