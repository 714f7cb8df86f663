# CI jobs that must act as one IAM role, and the AMI look-up that their Terraform relies on.
apiVersion: ekshealth.io/v1alpha1
kind: EKSHealth
metadata:
  name: cluster
spec:
  # Turns on the checks that ask AWS, for which the operator needs a role of its own.
  cluster:
    name: prod
  runners:
    - name: gitlab
      namespace: ci
      serviceAccount: terraform
      roleArn: arn:aws:iam::111122223333:role/terraform
  amis:
    - amiType: AL2023_x86_64_STANDARD
