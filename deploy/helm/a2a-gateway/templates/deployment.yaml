{{- $usesRedis := include "gateway.usesRedis" . }}
{{- if and (not $usesRedis) (or (gt (int .Values.replicaCount) 1) .Values.autoscaling.enabled) }}
{{- fail "More than one replica needs Redis, because each gateway must know every task. Set redis.existingSecret, or keep replicaCount at 1 and autoscaling off." }}
{{- end }}
{{- $config := include "gateway.config" . | fromYaml }}
apiVersion: apps/v1
kind: Deployment
{{ include "gateway.metadata" (dict "root" .) }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicaCount }}
  {{- end }}
  strategy:
    type: RollingUpdate
    {{- if $usesRedis }}
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
    {{- else }}
    # The old pod must let go of the store first. `Recreate` would do too, but an upgrade cannot change the type.
    rollingUpdate: { maxUnavailable: 1, maxSurge: 0 }
    {{- end }}
  selector:
    matchLabels:
      {{- include "gateway.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "gateway.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        # A running gateway reloads every other setting.
        checksum/restart-settings: {{ list $config.store $config.tracing (hasKey $config "tls") | toJson | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ include "gateway.serviceAccount" . | quote }}
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ add .Values.shutdown.delaySeconds .Values.shutdown.drainSeconds 15 }}
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- range $key, $value := pick .Values "priorityClassName" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" }}
      {{- if $value }}
      {{- dict $key $value | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      containers:
        - name: gateway
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [--config, /etc/a2a-gateway/gateway.yaml]
          env:
            - name: NODE_OPTIONS
              value: --max-old-space-size={{ int .Values.heapMiB }}
            - name: ADMIN_TOKEN
              valueFrom:
                secretKeyRef: { name: {{ include "gateway.adminSecret" . | quote }}, key: {{ .Values.admin.key | quote }} }
            {{- with .Values.redis.existingSecret }}
            - name: REDIS_URL
              valueFrom:
                secretKeyRef: { name: {{ quote . }}, key: {{ $.Values.redis.key | quote }} }
            {{- end }}
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- with .Values.envFrom }}
          envFrom:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - { name: http, containerPort: 8080 }
            - { name: admin, containerPort: 9464 }
            {{- if .Values.grpc.enabled }}
            - { name: grpc, containerPort: {{ .Values.grpc.port }} }
            {{- end }}
          # A large store may take minutes to migrate.
          startupProbe:
            httpGet: { path: /healthz, port: admin }
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 300
          readinessProbe:
            httpGet: { path: /readyz, port: admin }
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { path: /healthz, port: admin }
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            {{- toYaml .Values.securityContext | nindent 12 }}
          volumeMounts:
            # A folder, because a subPath mount is never updated.
            - { name: config, mountPath: /etc/a2a-gateway, readOnly: true }
            {{- if not $usesRedis }}
            - { name: data, mountPath: /data }
            {{- end }}
            {{- with .Values.volumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: config
          configMap: { name: {{ include "gateway.name" . | quote }} }
        {{- if not $usesRedis }}
        - name: data
          persistentVolumeClaim: { claimName: {{ .Values.persistence.existingClaim | default (include "gateway.name" .) | quote }} }
        {{- end }}
        {{- with .Values.volumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
