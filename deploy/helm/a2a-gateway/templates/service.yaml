{{- $tls := hasKey .Values.config "tls" }}
apiVersion: v1
kind: Service
{{ include "gateway.metadata" (dict "root" . "annotations" .Values.service.annotations) }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "gateway.selector" . | nindent 4 }}
  # The admin port is left out, so that no load balancer exposes it.
  ports:
    - { name: http, port: {{ .Values.service.port }}, targetPort: http, appProtocol: {{ ternary "https" "http" $tls }} }
    {{- if .Values.grpc.enabled }}
    - { name: grpc, port: {{ .Values.grpc.port }}, targetPort: grpc, appProtocol: {{ ternary "https" "kubernetes.io/h2c" $tls }} }
    {{- end }}
