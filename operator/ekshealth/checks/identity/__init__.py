"""The checks of the Identity family."""

from ekshealth.checks.scan import Check

CHECKS: tuple[Check, ...] = ()
