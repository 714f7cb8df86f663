{{- if .Values.createResource }}
apiVersion: ekshealth.io/v1alpha1
kind: EKSHealth
metadata:
  name: cluster
  labels: {{- include "ekshealth.labels" . | nindent 4 }}
spec: {{- .Values.spec | default dict | toYaml | nindent 2 }}
{{- end }}
