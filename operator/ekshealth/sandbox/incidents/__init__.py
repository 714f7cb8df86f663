"""Faults from the field, for the demo and the tests. `cause` brings one about, and `cure` follows its hint."""
