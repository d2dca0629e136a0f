{{- with .Values.httpRoute }}
{{- if .enabled }}
{{- if not .parentRefs }}{{ fail "httpRoute.enabled needs a Gateway in httpRoute.parentRefs." }}{{ end }}
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
{{ include "gateway.metadata" (dict "root" $ "annotations" .annotations) }}
spec:
  parentRefs:
    {{- toYaml .parentRefs | nindent 4 }}
  {{- with .hostnames }}
  hostnames: {{ toJson . }}
  {{- end }}
  rules:
    - backendRefs:
        - { name: {{ include "gateway.name" $ | quote }}, port: {{ $.Values.service.port }} }
      # A stream has no total limit.
      timeouts: { request: 0s }
{{- end }}
{{- end }}
