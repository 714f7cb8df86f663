"""The checks of the Nodes family."""

from ekshealth.checks.scan import Check

CHECKS: tuple[Check, ...] = ()
