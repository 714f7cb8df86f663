"""AWS on one loopback endpoint: moto, and stand-ins for the calls that it lacks or gets wrong."""

from ekshealth.sandbox.aws.account import Account, policy

__all__ = ["Account", "policy"]
