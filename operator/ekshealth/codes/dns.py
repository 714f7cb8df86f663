"""The codes of the DNS family."""
