{{- $namespaces := .Values.rbac.repairNamespaces }}
{{- if and (has "*" $namespaces) (gt (len $namespaces) 1) }}
{{- fail "rbac.repairNamespaces is either [\"*\"] or a list of namespaces, not both" }}
{{- end }}
{{- if and .Values.rbac.readOnly .Values.rbac.bridgeDNS }}
{{- fail "rbac.bridgeDNS allows creating Services, so it cannot be combined with rbac.readOnly" }}
{{- end }}
{{- if not .Values.rbac.readOnly }}
{{- range $namespaces }}
{{ include "ekshealth.grant" (list $ "ekshealth-repair" .) }}
  - apiGroups: [apps]
    resources: [daemonsets, deployments, statefulsets]
    verbs: [patch]
  - apiGroups: [batch]
    resources: [cronjobs]
    verbs: [patch]
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
{{- end }}
{{- if or (has "*" $namespaces) (has "kube-system" $namespaces) }}
{{ include "ekshealth.grant" (list $ "ekshealth-repair-dns" "kube-system") }}
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [node-local-dns]
    verbs: [patch]
{{- end }}
{{- end }}
{{- if .Values.rbac.bridgeDNS }}
{{ include "ekshealth.grant" (list $ "ekshealth-bridge-dns" "kube-system") }}
  - apiGroups: [""]
    resources: [services]
    verbs: [create, delete]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
{{- end }}
