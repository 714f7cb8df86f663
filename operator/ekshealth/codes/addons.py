"""The codes of the Addons family."""
