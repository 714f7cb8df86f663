"""The operator: when a pass runs, and who may run it."""
