"""The checks of the Addons family."""

from ekshealth.checks.addons.addresses import exhausted_addresses
from ekshealth.checks.addons.admission import blocking_webhooks
from ekshealth.checks.addons.availability import unavailable_addons
from ekshealth.checks.addons.coverage import missing_addons
from ekshealth.checks.addons.eniconfigs import missing_eni_configs
from ekshealth.checks.addons.managed import managed_addons
from ekshealth.checks.addons.permissions import refused_actions
from ekshealth.checks.addons.rbac import stale_rbac
from ekshealth.checks.scan import Check

# Of two faults that could each be the other's effect, the earlier is kept. So causes come before symptoms.
CHECKS: tuple[Check, ...] = (
    Check("Webhooks that block add-ons", blocking_webhooks),
    Check("ENIConfigs", missing_eni_configs),
    Check("aws-node's Kubernetes permissions", stale_rbac),
    Check("aws-node's IAM permissions", refused_actions),
    Check("Add-ons on each node", missing_addons),
    Check("Pod addresses", exhausted_addresses),
    Check("Add-on pods", unavailable_addons),
    Check("Managed add-ons", managed_addons),
)
