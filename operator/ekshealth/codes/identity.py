"""The codes of the Identity family."""
