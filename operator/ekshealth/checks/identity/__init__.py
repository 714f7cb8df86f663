"""The checks of the Identity family."""

from ekshealth.checks.identity.annotations import role_annotations
from ekshealth.checks.identity.pods import pod_credentials
from ekshealth.checks.identity.trust import trust_policies
from ekshealth.checks.scan import Check

CHECKS: tuple[Check, ...] = (
    Check("Declared roles", role_annotations),
    Check("The credentials of pods", pod_credentials),
    Check("IAM roles and Pod Identity associations", trust_policies),
)
