# The gateway's config for the demo fleet, as docker-compose.yml mounts it.
# `npm run demo` takes `mcp`, `consumers`, `defaults` and `agents` from here, with addresses of its own.
listen: 0.0.0.0:8080
admin:
  listen: 0.0.0.0:9464
  token: ${ADMIN_TOKEN}
  operators: [admin.token]
  traceUrl: ${TRACE_URL}
store:
  redis: ${REDIS_URL}
mcp:
  enabled: true

# Real keys come from `a2a-gateway keys new`, and are written here as hashes.
consumers:
  booking-app: { apiKeys: [demo-booking-app-key] }
  support-bot: { apiKeys: [demo-support-bot-key] }
  analyst: { apiKeys: [demo-analyst-key], groups: [insights] }
  research-agent: { apiKeys: [demo-research-agent-key] }
  batch-job: { apiKeys: [demo-batch-job-key] }

defaults:
  # Far shorter than the defaults, so that stuck and abandoned tasks show up within a minute.
  tasks: { followUp: 5s, stuckAfter: 15s, retention: 1h }

agents:
  weather:
    url: http://${DEMO_HOST}:9101
    # Its card declares nothing, so without this it would need a credential.
    security: { requirements: [] }
    limits:
      - { per: ip, requests: 600, window: 1m }

  travel:
    url: http://${DEMO_HOST}:9102
    limits:
      - { per: caller, requests: 100, window: 10s, overrides: { batch-job: 3 } }
    maxStreamsPerCaller: 20
    # Its quiet tasks are not asked about, so that some show up as unobserved.
    tasks: { followUp: 0s }

  research:
    url: http://${DEMO_HOST}:9103
    allow: [{ group: insights }, support-bot]
    # The demo's webhook is on a private address, which is refused by default.
    push: { mode: relay, allowPrivate: true, callbackUrl: "${GATEWAY_URL}" }
