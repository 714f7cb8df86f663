{{ include "ekshealth.grant" (list $ "ekshealth-observe" "*") }}
  - apiGroups: [ekshealth.io]
    resources: [ekshealths]
    verbs: [get, list, watch]
  - apiGroups: [ekshealth.io]
    resources: [ekshealths/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [events, nodes, pods, serviceaccounts, services]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [daemonsets, deployments, statefulsets]
    verbs: [list, watch]
  - apiGroups: [batch]
    resources: [cronjobs]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [controllerrevisions, replicasets]
    verbs: [list]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    verbs: [list]
  - apiGroups: [crd.k8s.amazonaws.com]
    resources: [eniconfigs]
    verbs: [list]
  - apiGroups: [karpenter.k8s.aws]
    resources: [ec2nodeclasses]
    verbs: [list]
  # A review asks a question, and stores nothing.
  - apiGroups: [authorization.k8s.io]
    resources: [selfsubjectaccessreviews, subjectaccessreviews]
    verbs: [create]
  - nonResourceURLs: [/version]
    verbs: [get]
{{ include "ekshealth.grant" (list $ "ekshealth-observe-dns" "kube-system") }}
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [coredns, node-local-dns]
    verbs: [get]
{{ include "ekshealth.grant" (list $ "ekshealth-events" "default") }}
  # Events about a cluster-scoped object, such as the EKSHealth, live in this namespace.
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
{{- if include "ekshealth.electsLeader" . }}
{{ include "ekshealth.grant" (list $ "ekshealth-leader" .Release.Namespace) }}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [ekshealth]
    verbs: [get, update]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
{{- end }}
{{- if include "ekshealth.runsProbes" . }}
{{ include "ekshealth.grant" (list $ "ekshealth-probe" .Release.Namespace) }}
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, delete]
  # A policy here can block the probe's look-up on a cluster whose DNS is sound.
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [list]
{{- end }}
{{- if .Values.rbac.nodeProxy }}
{{- if .Values.rbac.readOnly }}
{{- fail "rbac.nodeProxy allows running commands in any pod, so it cannot be combined with rbac.readOnly" }}
{{- end }}
{{ include "ekshealth.grant" (list $ "ekshealth-node-proxy" "*") }}
  - apiGroups: [""]
    resources: [nodes/proxy]
    verbs: [get]
{{- end }}
