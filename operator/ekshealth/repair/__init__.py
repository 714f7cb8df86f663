"""Repairs: settle the earlier ones, plan the next, and make them. Only `apply` does I/O."""
