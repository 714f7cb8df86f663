"""Reading from, and talking to, the Kubernetes API."""
