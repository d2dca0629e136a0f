# yaml-language-server: $schema=./gateway.schema.json
#
# An example config for a2a-gateway. Only `agents` is required; docs/reference/configuration.md lists every key.
#   a2a-gateway check --config example.yaml     finds mistakes, offline
#   a2a-gateway doctor --config example.yaml    contacts what the file names
# ${NAME} and ${NAME:-default} are read from the environment. Relative paths start at this file's folder.

# Where clients connect. 0.0.0.0:8080 accepts other machines too.
listen: ${LISTEN:-127.0.0.1:8080}

# The address written into the published cards. Unset: the scheme and Host of each request.
# publicUrl: https://agents.example.com

# Serve HTTPS. With clientCa, callers can also be known by certificate.
# tls: { cert: tls/gateway.crt, key: tls/gateway.key, clientCa: tls/clients-ca.crt }

# Load balancers whose X-Forwarded-* headers are believed.
# trustedProxies: [10.0.0.0/8]

# Metrics, probes, the admin API and the console.
admin:
  listen: 127.0.0.1:9464
  # token: ${ADMIN_TOKEN}                             # needed for the API and console when not on loopback
  # operators: [admin.token]                          # who may cancel, block and drain; unset, nobody
  # traceUrl: http://localhost:16686/trace/{traceId}  # links tasks to their traces
# One gateway keeps its tasks in a folder, by default .a2a-gateway in the working directory. Several share a Redis.
# store: { path: /var/lib/a2a-gateway }
# store: { redis: "${REDIS_URL}" }

# Export a span for each call. The standard OTEL_* variables work too.
# tracing: { endpoint: http://127.0.0.1:4318, sampleRatio: 1 }

# Callers known by API key. `a2a-gateway keys new NAME` prints a key and its hash.
consumers:
  billing:
    apiKeys:
      - sha256:0000000000000000000000000000000000000000000000000000000000000000 # a placeholder that no key matches
    scopes: [tasks.read]
    groups: [finance]

# Issuers whose tokens are trusted. docs/providers.md has an entry for each common provider.
issuers:
  corp:
    issuer: https://login.example.com
    audience: agents
    groupsClaim: groups

# For every agent. An agent's push, timeouts and tasks merge with these; its other values replace them.
defaults:
  maxBodySize: 10MiB
  timeouts: { connect: 3s }
  limits:
    - { per: caller, requests: 600, window: 1m }

agents:
  # The least that an agent needs. Clients reach it at /agents/weather/, with the credential that its card
  # declares, or else with any key or token that this file trusts.
  weather:
    url: http://127.0.0.1:9999
    # security: { requirements: [] }  # makes it public
  # Two replicas, for named callers only.
  invoices:
    url:
      - http://127.0.0.1:9001
      - http://127.0.0.1:9002
    # Replaces what the card declares: an API key, or else a token.
    security:
      schemes:
        key: { type: apiKey, in: header, name: X-API-Key }
        token: { type: http, scheme: bearer }
      requirements: [{ key: [] }, { token: [] }]
    allow: [{ group: finance }, "corp:svc-42"]
    require: 'operation != "CancelTask" || "corp:ops" in caller.groups'
    # An agent is sent no caller's credential: X-A2A-Gateway-Caller says who is calling. This gives it the gateway's own.
    # upstreamAuth: { headers: { X-API-Key: "${INVOICES_KEY}" } }
    limits:
      - { per: caller, requests: 100, window: 1m, operations: [SendMessage, SendStreamingMessage] }
    maxStreamsPerCaller: 20
    maxOpenTasksPerCaller: 50
    tasks: { stuckAfter: 1h, retention: 30d }
    # The gateway delivers this agent's webhooks, and only to these hosts.
    push:
      mode: relay
      callbackUrl: http://127.0.0.1:8080
      allow: ["*.example.com"]
