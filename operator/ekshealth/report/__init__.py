"""An assessment as a status, Events, metrics, and formats for terminals and files."""
