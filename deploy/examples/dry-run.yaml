# For a first week: each finding shows the patch that would repair it, and nothing is changed.
apiVersion: ekshealth.io/v1alpha1
kind: EKSHealth
metadata:
  name: cluster
spec:
  repairs:
    mode: DryRun
