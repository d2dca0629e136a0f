# The gateway with a demo fleet and everything that watches it: docker compose up --build
# This is for one machine. Grafana needs no login and the keys are public, so every port stays on loopback.
name: a2a-gateway

services:
  gateway:
    build: .
    environment:
      ADMIN_TOKEN: ${ADMIN_TOKEN:-demo-admin-token}
      REDIS_URL: redis://redis:6379
      DEMO_HOST: demo
      GATEWAY_URL: http://gateway:8080
      OTEL_EXPORTER_OTLP_ENDPOINT: http://tempo:4318
      # Grafana's Explore view of one trace. The gateway fills in {traceId}.
      TRACE_URL: "http://localhost:3000/explore?schemaVersion=1&panes=%7B%22a%22%3A%7B%22datasource%22%3A%22tempo%22%2C%22queries%22%3A%5B%7B%22refId%22%3A%22A%22%2C%22datasource%22%3A%7B%22type%22%3A%22tempo%22%2C%22uid%22%3A%22tempo%22%7D%2C%22queryType%22%3A%22traceql%22%2C%22query%22%3A%22{traceId}%22%7D%5D%7D%7D"
    volumes:
      - ./examples/gateway.yaml:/etc/a2a-gateway/gateway.yaml:ro
    ports:
      - 127.0.0.1:8080:8080
      - 127.0.0.1:9464:9464
    # Longer than the default drainTimeout and the flush after it.
    stop_grace_period: 35s
    depends_on:
      redis: { condition: service_healthy }
      tempo: { condition: service_started }

  demo:
    build: { context: ., target: demo }
    command: [--gateway-url, "http://gateway:8080", --host, demo]
    depends_on: [gateway]

  redis:
    image: redis:7.4.11-alpine
    # Redis holds who owns each task, so it must survive a restart and never evict.
    command: [redis-server, --appendonly, "yes", --maxmemory, 256mb, --maxmemory-policy, noeviction]
    volumes:
      - redis:/data
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 2s
      retries: 30

  prometheus:
    image: prom/prometheus:v3.5.5
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --enable-feature=exemplar-storage
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    ports:
      - 127.0.0.1:9090:9090

  tempo:
    image: grafana/tempo:2.10.8
    command: [-config.file=/etc/tempo.yml]
    volumes:
      - ./deploy/tempo/tempo.yml:/etc/tempo.yml:ro
      - tempo:/var/tempo

  grafana:
    image: grafana/grafana:12.3.1
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      # Lets an anonymous viewer use Explore, where traces open. Nothing can be saved.
      GF_USERS_VIEWERS_CAN_EDIT: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/fleet-overview.json
    volumes:
      - ./deploy/grafana/datasources.yml:/etc/grafana/provisioning/datasources/a2a-gateway.yml:ro
      - ./deploy/grafana/dashboards.yml:/etc/grafana/provisioning/dashboards/a2a-gateway.yml:ro
      - ./dashboards:/etc/grafana/dashboards:ro
    ports:
      - 127.0.0.1:3000:3000
    depends_on: [prometheus, tempo]

volumes:
  redis:
  prometheus:
  tempo:
