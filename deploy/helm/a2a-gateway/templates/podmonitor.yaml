{{- if .Values.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
{{ include "gateway.metadata" (dict "root" . "labels" .Values.podMonitor.labels) }}
spec:
  selector:
    matchLabels:
      {{- include "gateway.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - { port: admin, path: /metrics, interval: {{ .Values.podMonitor.interval }} }
{{- end }}
