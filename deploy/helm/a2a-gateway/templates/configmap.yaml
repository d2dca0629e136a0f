apiVersion: v1
kind: ConfigMap
{{ include "gateway.metadata" (dict "root" .) }}
data:
  gateway.yaml: |
    {{- include "gateway.config" . | nindent 4 }}
