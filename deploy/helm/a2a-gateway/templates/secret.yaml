{{- if not .Values.admin.existingSecret }}
{{- $existing := lookup "v1" "Secret" .Release.Namespace (include "gateway.adminSecret" .) }}
apiVersion: v1
kind: Secret
{{ include "gateway.metadata" (dict "root" . "suffix" "-admin") }}
data:
  {{ .Values.admin.key | quote }}: {{ dig "data" .Values.admin.key (randAlphaNum 40 | b64enc) $existing | quote }}
{{- end }}
