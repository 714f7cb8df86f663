"""The checks of the Addons family."""

from ekshealth.checks.addons.availability import unavailable_addons
from ekshealth.checks.scan import Check

CHECKS: tuple[Check, ...] = (Check("Add-on pods", unavailable_addons),)
