"""The checks of the Identity family."""

from ekshealth.checks.identity.annotations import role_annotations
from ekshealth.checks.scan import Check

CHECKS: tuple[Check, ...] = (Check("Declared roles", role_annotations),)
