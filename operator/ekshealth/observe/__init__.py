"""The snapshot that checks judge, and its readers: Kubernetes, AWS and files."""
