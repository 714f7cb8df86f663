"""Pure knowledge of how EKS, IAM and CoreDNS behave. Nothing here does I/O."""
