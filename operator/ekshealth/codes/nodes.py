"""The codes of the Nodes family."""
