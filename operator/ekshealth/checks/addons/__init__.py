"""The checks of the Addons family."""

from ekshealth.checks.scan import Check

CHECKS: tuple[Check, ...] = ()
