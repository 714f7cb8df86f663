# Values for the Helm chart: two replicas, AWS checks, repairs in two namespaces only, and the Prometheus Operator.
image:
  repository: 111122223333.dkr.ecr.eu-west-1.amazonaws.com/ekshealth
replicas: 2
apiServer:
  host: 0123456789ABCDEF0123456789ABCDEF.gr7.eu-west-1.eks.amazonaws.com
aws:
  roleArn: arn:aws:iam::111122223333:role/ekshealth
rbac:
  repairNamespaces: [kube-system, ci]
monitoring:
  scrapeAnnotations: false
  serviceMonitor: {enabled: true, labels: {release: kube-prometheus-stack}}
  prometheusRule: {enabled: true, labels: {release: kube-prometheus-stack}}
  dashboard: {enabled: true}
spec:
  cluster:
    name: prod
