{{- if .Values.serviceAccount.create }}
apiVersion: v1
kind: ServiceAccount
{{ include "gateway.metadata" (dict "root" . "name" (include "gateway.serviceAccount" .) "annotations" .Values.serviceAccount.annotations) }}
{{- end }}
{{- if and .Values.rbac.create .Values.discovery.enabled }}
{{- /* Releases of one name in two namespaces may watch the same third. */}}
{{- $suffix := print "." .Release.Namespace }}
{{- range include "gateway.namespaces" . | fromJsonArray }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "gateway.metadata" (dict "root" $ "namespace" . "suffix" $suffix) }}
rules:
  - apiGroups: [""]
    resources: [services{{ if $.Values.rbac.readPods }}, pods{{ end }}]
    verbs: [list, watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "gateway.metadata" (dict "root" $ "namespace" . "suffix" $suffix) }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ print (include "gateway.name" $) $suffix | quote }}
subjects:
  - kind: ServiceAccount
    name: {{ include "gateway.serviceAccount" $ | quote }}
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
{{- end }}
