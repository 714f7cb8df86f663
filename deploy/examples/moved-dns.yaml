# Workloads and node templates came from a cluster whose DNS address was 10.100.0.10.
apiVersion: ekshealth.io/v1alpha1
kind: EKSHealth
metadata:
  name: cluster
spec:
  dns:
    stale: [10.100.0.10]
    # A company resolver that pods may name.
    allowed: [10.20.0.53]
  repairs:
    # Answers on the old address until the nodes are replaced. Needs the chart's value rbac.bridgeDNS.
    enable: [BridgeDNS]
