{{- define "gateway.name" -}}
{{- $name := ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) (contains .Chart.Name .Release.Name) -}}
{{- .Values.fullnameOverride | default $name | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{- define "gateway.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "gateway.labels" -}}
{{ include "gateway.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{/* An object's metadata. Takes `root`, and optionally `name`, `suffix`, `namespace`, `labels` and `annotations`. */}}
{{- define "gateway.metadata" -}}
metadata:
  name: {{ .name | default (print (include "gateway.name" .root) (.suffix | default "")) | quote }}
  namespace: {{ .namespace | default .root.Release.Namespace | quote }}
  labels:
    {{- merge (include "gateway.labels" .root | fromYaml) (.labels | default dict) | toYaml | nindent 4 }}
  {{- with .annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end -}}

{{- define "gateway.serviceAccount" -}}
{{- if .Values.serviceAccount.create -}}
{{- .Values.serviceAccount.name | default (include "gateway.name" .) -}}
{{- else -}}
{{- required "serviceAccount.create is false, so name an existing one in serviceAccount.name" .Values.serviceAccount.name -}}
{{- end -}}
{{- end -}}

{{- define "gateway.adminSecret" -}}
{{- .Values.admin.existingSecret | default (print (include "gateway.name" .) "-admin") -}}
{{- end -}}

{{/* Not empty when the store is Redis. */}}
{{- define "gateway.usesRedis" -}}
{{- if or .Values.redis.existingSecret (dig "store" "redis" "" .Values.config) }}true{{ end -}}
{{- end -}}

{{- define "gateway.namespaces" -}}
{{- .Values.discovery.namespaces | default (list .Release.Namespace) | toJson -}}
{{- end -}}

{{/* The config file: `config`, and the settings that must agree with the chart's other objects. */}}
{{- define "gateway.config" -}}
{{- $config := deepCopy .Values.config -}}
{{- $owned := dict "listen" "service.port" "grpc" "grpc" "shutdownDelay" "shutdown.delaySeconds" "drainTimeout" "shutdown.drainSeconds" -}}
{{- range $key, $value := $owned -}}
  {{- if hasKey $config $key }}{{ fail (printf "The chart sets config.%s. Remove it, and use the value %s." $key $value) }}{{ end -}}
{{- end -}}
{{- if or (dig "admin" "listen" "" $config) (dig "admin" "token" "" $config) -}}
  {{- fail "The chart sets config.admin.listen and config.admin.token. Remove them, and name a token's Secret in admin.existingSecret." -}}
{{- end -}}
{{- if has "(local)" (dig "admin" "operators" list $config) -}}
  {{- fail "The chart's console always asks for a token. In config.admin.operators, write admin.token in place of (local)." -}}
{{- end -}}
{{- if or (dig "discovery" "kubernetes" "namespaces" "" $config) (dig "discovery" "kubernetes" "selector" "" $config) -}}
  {{- fail "The chart's Roles follow discovery.namespaces. Move config.discovery.kubernetes.namespaces and selector to the value discovery." -}}
{{- end -}}

{{- $host := ternary "[::]" "0.0.0.0" .Values.ipv6 -}}
{{- $set := dict "listen" (print $host ":8080") "admin" (dict "listen" (print $host ":9464") "token" "${ADMIN_TOKEN}") -}}
{{- $_ := set $set "shutdownDelay" (printf "%ds" (int .Values.shutdown.delaySeconds)) -}}
{{- $_ = set $set "drainTimeout" (printf "%ds" (int .Values.shutdown.drainSeconds)) -}}
{{- if .Values.redis.existingSecret -}}
  {{- $_ = set $set "store" (dict "redis" "${REDIS_URL}") -}}
{{- else if not (include "gateway.usesRedis" .) -}}
  {{- $_ = set $set "store" (dict "path" "/data/store") -}}
{{- end -}}
{{- if .Values.grpc.enabled -}}
  {{- $grpc := dict "listen" (printf "%s:%d" $host (int .Values.grpc.port)) -}}
  {{- with .Values.grpc.publicAddress }}{{ $_ = set $grpc "publicAddress" . }}{{ end -}}
  {{- $_ = set $set "grpc" $grpc -}}
{{- end -}}
{{- if .Values.discovery.enabled -}}
  {{- $kubernetes := dict "namespaces" (include "gateway.namespaces" . | fromJsonArray) -}}
  {{- $_ = set $kubernetes "verifyPods" (dig "discovery" "kubernetes" "verifyPods" .Values.rbac.readPods $config) -}}
  {{- with .Values.discovery.selector }}{{ $_ = set $kubernetes "selector" . }}{{ end -}}
  {{- $_ = set $set "discovery" (dict "kubernetes" $kubernetes) -}}
{{- end -}}
{{- if not (or .Values.discovery.enabled $config.agents $config.include) -}}
  {{- fail "With discovery.enabled false, name the agents in config.agents or config.include." -}}
{{- end -}}
{{- $public := first .Values.ingress.hosts | default "*" -}}
{{- if and .Values.ingress.enabled (not $config.publicUrl) (not (hasPrefix "*" $public)) -}}
  {{- $_ = set $set "publicUrl" (printf "%s://%s" (ternary "http" "https" (empty .Values.ingress.tlsSecret)) $public) -}}
{{- end -}}
{{- mergeOverwrite $config $set | toYaml -}}
{{- end -}}
