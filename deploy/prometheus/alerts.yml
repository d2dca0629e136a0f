# Each alert has an entry in docs/runbook.md. To make the links absolute, put the address of your copy before `docs/`.
# Gateways in one Prometheus job are taken to be one fleet: their counters are summed, and the largest task gauge is used.
groups:
  - name: a2a-gateway-agents
    rules:
      - alert: A2AAgentDown
        expr: max by (job, agent) (a2a_gateway_agent_up) == 0
        for: 2m
        labels:
          severity: critical
          # Looked up and not joined, so that the alert fires whether or not its agent has a maintainer.
          maintainer: &maintainer >-
            {{ with printf "a2a_gateway_agent_info{job=%q,agent=%q}" $labels.job $labels.agent | query }}{{ . | first | label "maintainer" }}{{ end }}
        annotations:
          summary: "Agent {{ $labels.agent }} is down"
          description: Every replica is unreachable, fails calls, hangs or has no usable card. `a2a-gateway doctor` says what it finds at each address.
          runbook_url: docs/runbook.md#a2aagentdown

      - alert: A2AAgentReplicaDown
        expr: |
          min by (job, agent, replica) (a2a_gateway_agent_up) == 0
          unless on (job, agent) max by (job, agent) (a2a_gateway_agent_up) == 0
        for: 5m
        labels: { severity: warning, maintainer: *maintainer }
        annotations:
          summary: "Replica {{ $labels.replica }} of {{ $labels.agent }} is down"
          description: At least one gateway cannot use it, so calls on the tasks that it holds fail there.
          runbook_url: docs/runbook.md#a2aagentreplicadown

      # Callers' mistakes and refusals are on neither side, so a flood of them neither raises nor hides this alert.
      - alert: A2ACallsFailing
        expr: |
          (sum by (job, agent) (increase(a2a_gateway_requests_total{outcome=~"agent_error|upstream_failure"}[5m])) >= 5)
          / sum by (job, agent) (increase(a2a_gateway_requests_total{outcome=~"ok|agent_error|upstream_failure"}[5m])) > 0.05
        for: 5m
        labels: { severity: critical, maintainer: *maintainer }
        annotations:
          summary: "{{ $value | humanizePercentage }} of calls to {{ $labels.agent }} fail"
          description: The agent answers with errors, or not at all. The console's failed calls name the cause.
          runbook_url: docs/runbook.md#a2acallsfailing

      - alert: A2ACallsUnavailable
        expr: |
          (sum by (job, agent) (increase(a2a_gateway_requests_total{outcome="unavailable"}[5m])) >= 5)
          / sum by (job, agent) (increase(a2a_gateway_requests_total[5m])) > 0.05
        for: 5m
        labels: { severity: critical, maintainer: *maintainer }
        annotations:
          summary: "The gateway cannot serve {{ $value | humanizePercentage }} of calls to {{ $labels.agent }}"
          description: The panel "Refusals by reason" and the access log name the cause.
          runbook_url: docs/runbook.md#a2acallsunavailable

      - alert: A2ATaskFailureRate
        expr: |
          (sum by (job, agent) (increase(a2a_gateway_tasks_finished_total{state="failed"}[15m])) >= 3)
          / sum by (job, agent) (increase(a2a_gateway_tasks_finished_total[15m])) > 0.2
        for: 5m
        labels: { severity: warning, maintainer: *maintainer }
        annotations:
          summary: "{{ $value | humanizePercentage }} of the tasks of {{ $labels.agent }} fail"
          description: The dashboard "Trace search" lists the calls that saw them fail.
          runbook_url: docs/runbook.md#a2ataskfailurerate

      - alert: A2ATasksStuck
        expr: max by (job, agent) (a2a_gateway_tasks_stuck) > 0
        for: 5m
        labels: { severity: warning, maintainer: *maintainer }
        annotations:
          summary: "Stuck tasks on {{ $labels.agent }}: {{ $value }}"
          description: The console lists them. If they are only slow, raise `tasks.stuckAfter` for this agent.
          runbook_url: docs/runbook.md#a2atasksstuck

      - alert: A2AStreamsBroken
        expr: |
          (sum by (job, agent) (increase(a2a_gateway_streams_ended_total{reason=~"broken|closed_early|idle_timeout"}[10m])) >= 3)
          / sum by (job, agent) (increase(a2a_gateway_streams_ended_total[10m])) > 0.05
        for: 5m
        labels: { severity: warning, maintainer: *maintainer }
        annotations:
          summary: "{{ $value | humanizePercentage }} of the streams of {{ $labels.agent }} end before their task does"
          description: Look for agent restarts, and for an idle timeout in a proxy between the gateway and the agent.
          runbook_url: docs/runbook.md#a2astreamsbroken

      - alert: A2APushGivenUp
        expr: sum by (job, agent) (increase(a2a_gateway_push_notifications_total{result=~"gave_up|not_stored"}[15m])) > 0
        labels: { severity: warning, maintainer: *maintainer }
        annotations:
          summary: "Push notifications from {{ $labels.agent }} were never delivered"
          description: Either delivery failed for too long, and the log names each task, or the queue was full or the store down.
          runbook_url: docs/runbook.md#a2apushgivenup

  - name: a2a-gateway-security
    rules:
      # A steady background of failures is no spike, so the rate is compared with the hour before.
      - alert: A2AAuthFailureSpike
        expr: |
          sum by (job, agent) (rate(a2a_gateway_refusals_total{reason=~"CREDENTIAL_.+|CALLER_.+|INSUFFICIENT_SCOPE|TOO_MANY_FAILURES"}[5m])) > 0.5
          unless
          sum by (job, agent) (rate(a2a_gateway_refusals_total{reason=~"CREDENTIAL_.+|CALLER_.+|INSUFFICIENT_SCOPE|TOO_MANY_FAILURES"}[5m]))
          < 3 * sum by (job, agent) (rate(a2a_gateway_refusals_total{reason=~"CREDENTIAL_.+|CALLER_.+|INSUFFICIENT_SCOPE|TOO_MANY_FAILURES"}[1h] offset 15m))
        for: 5m
        labels: { severity: warning, maintainer: *maintainer }
        annotations:
          summary: "{{ $labels.agent }} refuses {{ $value | humanize }} calls a second over their credentials"
          description: The access log has each call's address and reason. A rotated key is the usual cause.
          runbook_url: docs/runbook.md#a2aauthfailurespike

      - alert: A2ACardSecurityHeldBack
        expr: sum by (job, agent) (increase(a2a_gateway_security_changes_total{result="held_back"}[1h])) > 0
        labels: { severity: warning, maintainer: *maintainer }
        annotations:
          summary: "The card of {{ $labels.agent }} now admits anonymous callers"
          description: The gateway still enforces the old requirements. Mend the card, or state the change in `security`.
          runbook_url: docs/runbook.md#a2acardsecurityheldback

  - name: a2a-gateway-process
    rules:
      - alert: A2AGatewayDown
        expr: up == 0 and on (job, instance) last_over_time(a2a_gateway_build_info[1d])
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "Gateway {{ $labels.instance }} cannot be scraped"
          description: Its other alerts are silent until it can.
          runbook_url: docs/runbook.md#a2agatewaydown

      # A target that leaves service discovery has no `up` at all. The first half finds one fleet missing among several.
      - alert: A2ANoGateway
        expr: |
          (group by (job) (last_over_time(a2a_gateway_build_info[1d])) unless on (job) a2a_gateway_build_info)
          or on () absent(a2a_gateway_build_info)
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No gateway reports metrics
          description: Either none is running, or Prometheus does not find them. Every alert about agents is silent.
          runbook_url: docs/runbook.md#a2anogateway

      - alert: A2AStoreErrors
        expr: sum by (job, instance) (increase(a2a_gateway_store_errors_total[5m])) > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "Gateway {{ $labels.instance }} has trouble with its store"
          description: While the store is down, calls to agents with ownership get 503 and limits are counted locally.
          runbook_url: docs/runbook.md#a2astoreerrors

      - alert: A2AStoreLostData
        expr: sum by (job, cause) (increase(a2a_gateway_store_data_losses_total[15m])) > 0
        labels: { severity: critical }
        annotations:
          summary: "Redis has lost data by {{ $labels.cause }}"
          description: Owners of tasks, webhooks and waiting notifications may be gone.
          runbook_url: docs/runbook.md#a2astorelostdata

      - alert: A2AStoreNearlyFull
        expr: max by (job) (a2a_gateway_store_used_bytes / (a2a_gateway_store_limit_bytes > 0)) > 0.85
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The store is {{ $value | humanizePercentage }} full"
          description: From 90%, the callers who store most are refused new tasks.
          runbook_url: docs/runbook.md#a2astorenearlyfull

      - alert: A2AReloadFailed
        expr: a2a_gateway_config_last_reload_successful == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "Gateway {{ $labels.instance }} rejected its config"
          description: It serves the previous one, but would not start again. `a2a-gateway check` lists the errors.
          runbook_url: docs/runbook.md#a2areloadfailed

      - alert: A2ASourceBroken
        expr: max by (job, source, maintainer) (a2a_gateway_source_problems) > 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.source }} has a mistake"
          description: Its last good agents are served, and would be gone after a restart. The console's Config view lists the mistakes.
          runbook_url: docs/runbook.md#a2asourcebroken

      - alert: A2AKeyExpiring
        expr: (min by (job, consumer, key) (a2a_gateway_key_expiry_timestamp_seconds) - time()) > 0 < 14 * 86400
        labels: { severity: warning }
        annotations:
          summary: "The key {{ $labels.key }} of {{ $labels.consumer }} expires in {{ $value | humanizeDuration }}"
          description: Its calls, streams and webhooks end then. The console's Config view shows when it was last used.
          runbook_url: docs/runbook.md#a2akeyexpiring

      - alert: A2AGuardrailFailing
        expr: sum by (job, agent, decision) (increase(a2a_gateway_guardrail_decisions_total{decision=~"failed_.+"}[5m])) > 0
        for: 1m
        labels: { severity: critical, maintainer: *maintainer }
        annotations:
          summary: "A guardrail of {{ $labels.agent }} cannot check messages"
          description: They are denied (failed_closed) or pass unchecked (failed_open). `a2a-gateway doctor` tests each hook.
          runbook_url: docs/runbook.md#a2aguardrailfailing

      # A loop can be over between two scrapes, so a series that is new counts too.
      - alert: A2ADelegationLimit
        expr: |
          sum by (job, agent, limit) (
            increase(a2a_gateway_delegation_refusals_total[5m]) > 0
            or (a2a_gateway_delegation_refusals_total unless a2a_gateway_delegation_refusals_total offset 5m)
          ) > 0
        labels: { severity: warning, maintainer: *maintainer }
        annotations:
          summary: "Sends to {{ $labels.agent }} are over the delegation limit on {{ $labels.limit }}"
          description: Agents may be calling each other in a loop. The refused call in the console names the chain.
          runbook_url: docs/runbook.md#a2adelegationlimit

      - alert: A2ASpansDropped
        expr: sum by (job, instance) (increase(a2a_gateway_spans_dropped_total[5m])) > 0
        for: 10m
        labels: { severity: info }
        annotations:
          summary: "Gateway {{ $labels.instance }} is dropping spans"
          description: Traffic is unharmed. Check the collector, or lower `tracing.sampleRatio`.
          runbook_url: docs/runbook.md#a2aspansdropped
