"""The checks of the Images family."""

from ekshealth.checks.images.registry import wrong_registries
from ekshealth.checks.scan import Check

CHECKS: tuple[Check, ...] = (Check("Image registries", wrong_registries),)
