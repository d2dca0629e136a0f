{{- if .Values.dashboards.enabled }}
{{- $files := .Files.Glob "files/dashboards/*.json" }}
{{- if not $files }}{{ fail "files/dashboards is a link that leads nowhere. Use a whole checkout with symbolic links, or `helm package` of one." }}{{ end }}
{{- range $path, $_ := $files }}
---
apiVersion: v1
kind: ConfigMap
{{ include "gateway.metadata" (dict "root" $ "suffix" (print "-" (base $path | trimSuffix ".json")) "labels" $.Values.dashboards.labels "annotations" $.Values.dashboards.annotations) }}
data:
  a2a-gateway-{{ base $path }}: |
    {{- $.Files.Get $path | trim | nindent 4 }}
{{- end }}
{{- end }}
