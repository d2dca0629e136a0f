# docs/kubernetes.md explains these.

image:
  # Build the image from the Dockerfile, and name it here.
  repository: a2a-gateway
  # Unset: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# One replica keeps its tasks on a volume. More than one need `redis`.
replicaCount: 1

redis:
  # A Secret that holds a redis:// or rediss:// URL. For Sentinel or Cluster, set `config.store` instead.
  existingSecret: ""
  key: url

# The volume of a gateway without Redis. `helm uninstall` keeps it.
persistence:
  size: 10Gi
  storageClass: ""
  existingClaim: ""

# The gateway's config file. The chart sets the listeners, the store, `admin.token`, `discovery`, `shutdownDelay` and
# `drainTimeout`. Helm reads a bare `off` as false, so write "off".
config:
  overload:
    maxBufferedBytes: 128MiB
  # Lets the console's token cancel, block and drain.
  # admin: { operators: [admin.token] }

discovery:
  enabled: true
  # Where labelled Services are served from. Each must exist. Empty: the release's namespace.
  namespaces: []
  # Unset: a2a-gateway.dev/agent=true
  selector: ""

rbac:
  create: true
  # Pods are read for their release and weight, and to check that each endpoint is at a pod's address.
  # Without that check, whoever may write EndpointSlices can point the gateway at any address.
  readPods: true

serviceAccount:
  create: true
  name: ""
  annotations: {}

admin:
  # A Secret that holds the console's token. Unset: the chart makes one.
  existingSecret: ""
  key: token

# Listen on IPv6 as well as IPv4. An IPv6 or dual-stack cluster needs it.
ipv6: false

service:
  type: ClusterIP
  port: 80
  annotations: {}

grpc:
  enabled: false
  port: 9090
  # The HOST:PORT in cards. Unset: the card's own host, and `port`.
  publicAddress: ""

ingress:
  enabled: false
  className: ""
  annotations: {}
  # The first also gives `config.publicUrl`, unless that is set.
  hosts: []
  tlsSecret: ""

httpRoute:
  enabled: false
  annotations: {}
  parentRefs: []
  hostnames: []

autoscaling:
  enabled: false
  minReplicas: 2
  maxReplicas: 10
  targetCPUUtilizationPercentage: 70

podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

podMonitor:
  enabled: false
  interval: 15s
  labels: {}

prometheusRule:
  enabled: false
  labels: {}
  # Put before each alert's link, docs/runbook.md#NAME.
  runbookRoot: ""

dashboards:
  enabled: false
  # What Grafana's sidecar looks for.
  labels:
    grafana_dashboard: "1"
  annotations: {}

# A pod gets these two and 15 s more before it is killed.
shutdown:
  delaySeconds: 10
  drainSeconds: 30

# Allow the heap, twice `config.overload.maxBufferedBytes` and 256 MiB.
heapMiB: 384
resources:
  requests: { cpu: "1", memory: 1Gi }
  limits: { memory: 1Gi }

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 1000
  runAsGroup: 1000
  fsGroup: 1000
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: { type: RuntimeDefault }
securityContext:
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities: { drop: [ALL] }

# For the ${VARIABLES} and files that `config` names.
env: []
envFrom: []
volumes: []
volumeMounts: []

fullnameOverride: ""
podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
topologySpreadConstraints: []
