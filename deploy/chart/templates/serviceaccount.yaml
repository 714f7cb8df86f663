{{- $annotations := .Values.serviceAccountAnnotations | default dict | deepCopy }}
{{- with .Values.aws.roleArn }}
{{- $_ := set $annotations "eks.amazonaws.com/role-arn" . }}
{{- end -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: ekshealth
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "ekshealth.labels" . | nindent 4 }}
  {{- with $annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
