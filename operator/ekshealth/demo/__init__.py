"""The demo: the real operator, on the sandbox, as a user would see it."""
