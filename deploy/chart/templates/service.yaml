apiVersion: v1
kind: Service
metadata:
  name: ekshealth-metrics
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "ekshealth.labels" . | nindent 4 }}
  {{- if .Values.monitoring.scrapeAnnotations }}
  annotations:
    prometheus.io/scrape: "true"
    prometheus.io/port: {{ .Values.port | quote }}
    prometheus.io/path: /metrics
  {{- end }}
spec:
  # Headless: only the leader exports findings, so each replica must be scraped, not a random one.
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "ekshealth.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: {{ .Values.port }}, targetPort: metrics}
