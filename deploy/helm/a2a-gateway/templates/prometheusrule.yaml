{{- with .Values.prometheusRule }}
{{- if .enabled }}
{{- $text := $.Files.Get "files/alerts.yml" }}
{{- with .runbookRoot }}
{{- $text = replace "runbook_url: docs/" (printf "runbook_url: %s/docs/" (trimSuffix "/" .)) $text }}
{{- end }}
{{- $groups := (fromYaml $text).groups }}
{{- if not $groups }}{{ fail "files/alerts.yml is a link that leads nowhere. Use a whole checkout with symbolic links, or `helm package` of one." }}{{ end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "gateway.metadata" (dict "root" $ "labels" .labels) }}
spec:
  groups:
    {{- toYaml $groups | nindent 4 }}
{{- end }}
{{- end }}
