# Checks and repairs all that Kubernetes alone can show.
apiVersion: ekshealth.io/v1alpha1
kind: EKSHealth
metadata:
  name: cluster
spec: {}
