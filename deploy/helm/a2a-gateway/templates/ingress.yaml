{{- with .Values.ingress }}
{{- if .enabled }}
{{- if not .hosts }}{{ fail "ingress.enabled needs a host name in ingress.hosts." }}{{ end }}
apiVersion: networking.k8s.io/v1
kind: Ingress
{{ include "gateway.metadata" (dict "root" $ "annotations" .annotations) }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- if .tlsSecret }}
  tls:
    - { secretName: {{ quote .tlsSecret }}, hosts: {{ toJson .hosts }} }
  {{- end }}
  rules:
    {{- range .hosts }}
    - host: {{ quote . }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: { name: {{ include "gateway.name" $ | quote }}, port: { name: http } }
    {{- end }}
{{- end }}
{{- end }}
