"""The checks of the DNS family."""

from ekshealth.checks.dns.outage import outages
from ekshealth.checks.dns.pinned import stale_pins
from ekshealth.checks.scan import Check

CHECKS: tuple[Check, ...] = (
    Check("CoreDNS's pods", outages),
    Check("Resolvers that workloads pin", stale_pins),
)
