# Copied from a cluster whose DNS Service was 10.100.0.10. The annotation lets the test see the fault first.
apiVersion: apps/v1
kind: Deployment
metadata: {name: pinned, namespace: default, annotations: {ekshealth.io/repair: disabled}}
spec:
  selector: {matchLabels: {app: pinned}}
  template:
    metadata: {labels: {app: pinned}}
    spec:
      terminationGracePeriodSeconds: 1
      dnsPolicy: None
      dnsConfig:
        nameservers: [10.100.0.10]
        searches: [default.svc.cluster.local, svc.cluster.local, cluster.local]
      containers:
        - {name: app, image: "111122223333.dkr.ecr.us-gov-west-1.amazonaws.com/busybox:1"}
