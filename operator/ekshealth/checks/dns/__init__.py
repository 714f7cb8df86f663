"""The checks of the DNS family."""

from ekshealth.checks.scan import Check

CHECKS: tuple[Check, ...] = ()
