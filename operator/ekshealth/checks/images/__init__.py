"""The checks of the Images family."""

from ekshealth.checks.images.pause import missing_sandbox_images
from ekshealth.checks.images.pulls import failed_pulls
from ekshealth.checks.images.registry import wrong_registries
from ekshealth.checks.scan import Check

CHECKS: tuple[Check, ...] = (
    Check("Image registries", wrong_registries),
    Check("Image pulls", failed_pulls),
    Check("Sandbox images", missing_sandbox_images),
)
