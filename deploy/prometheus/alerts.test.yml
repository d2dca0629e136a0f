# Run with: promtool test rules deploy/prometheus/alerts.test.yml
# A case lists every alert that is firing, so it also shows that the others, and the look-alike agents, stay quiet.
# A2ANoGateway has a case of its own, since it fires wherever there is no build_info.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: An agent is down only when every gateway sees every replica down
    interval: 1m
    input_series:
      - series: a2a_gateway_agent_up{job="gw", instance="g1", agent="dead", replica="a"}
        values: 0x20
      - series: a2a_gateway_agent_up{job="gw", instance="g2", agent="dead", replica="a"}
        values: 0x20
      - series: a2a_gateway_agent_up{job="gw", instance="g1", agent="limping", replica="a"}
        values: 0x20
      - series: a2a_gateway_agent_up{job="gw", instance="g1", agent="limping", replica="b"}
        values: 1x20
      - series: a2a_gateway_agent_up{job="gw", instance="g1", agent="cut-off", replica="a"}
        values: 0x20
      - series: a2a_gateway_agent_up{job="gw", instance="g2", agent="cut-off", replica="a"}
        values: 1x20
      - series: a2a_gateway_agent_up{job="gw", instance="g1", agent="restarted", replica="a"}
        values: 0 1x19
    promql_expr_test:
      - expr: count by (alertname, agent, replica, instance) (ALERTS{alertstate="firing", alertname!="A2ANoGateway"})
        eval_time: 1m
        exp_samples: []
      - expr: count by (alertname, agent, replica, instance) (ALERTS{alertstate="firing", alertname!="A2ANoGateway"})
        eval_time: 10m
        exp_samples:
          - { labels: '{alertname="A2AAgentDown", agent="dead"}', value: 1 }
          - { labels: '{alertname="A2AAgentReplicaDown", agent="limping", replica="a"}', value: 1 }
          - { labels: '{alertname="A2AAgentReplicaDown", agent="cut-off", replica="a"}', value: 1 }

  - name: Failing calls alert, and the callers' own mistakes do not
    interval: 1m
    input_series:
      - series: a2a_gateway_requests_total{job="gw", instance="g1", agent="bad", outcome="upstream_failure"}
        values: 0+10x20
      - series: a2a_gateway_requests_total{job="gw", instance="g1", agent="bad", outcome="ok"}
        values: 0+50x20
      - series: a2a_gateway_requests_total{job="gw", instance="g1", agent="erring", outcome="agent_error"}
        values: 0+10x20
      - series: a2a_gateway_requests_total{job="gw", instance="g1", agent="erring", outcome="unauthenticated"}
        values: 0+900x20
      - series: a2a_gateway_requests_total{job="gw", instance="g1", agent="shed", outcome="unavailable"}
        values: 0+10x20
      - series: a2a_gateway_requests_total{job="gw", instance="g1", agent="fine", outcome="caller_error"}
        values: 0+50x20
      - series: a2a_gateway_requests_total{job="gw", instance="g1", agent="fine", outcome="invalid"}
        values: 0+50x20
      - series: a2a_gateway_requests_total{job="gw", instance="g1", agent="fine", outcome="unavailable"}
        values: 0+2x20
    promql_expr_test:
      - expr: count by (alertname, agent, replica, instance) (ALERTS{alertstate="firing", alertname!="A2ANoGateway"})
        eval_time: 15m
        exp_samples:
          - { labels: '{alertname="A2ACallsFailing", agent="bad"}', value: 1 }
          - { labels: '{alertname="A2ACallsFailing", agent="erring"}', value: 1 }
          - { labels: '{alertname="A2ACallsUnavailable", agent="shed"}', value: 1 }

  - name: The failure rate is taken over all gateways, and needs more than one stray failure
    interval: 1m
    input_series:
      - series: a2a_gateway_tasks_finished_total{job="gw", instance="g1", agent="bad", state="failed"}
        values: 0+3x30
      - series: a2a_gateway_tasks_finished_total{job="gw", instance="g2", agent="bad", state="completed"}
        values: 0+7x30
      - series: a2a_gateway_tasks_finished_total{job="gw", instance="g1", agent="fine", state="failed"}
        values: 0+1x30
      - series: a2a_gateway_tasks_finished_total{job="gw", instance="g2", agent="fine", state="completed"}
        values: 0+9x30
      - series: a2a_gateway_tasks_finished_total{job="gw", instance="g1", agent="quiet", state="failed"}
        values: 0x10 1x20
    promql_expr_test:
      - expr: count by (alertname, agent, replica, instance) (ALERTS{alertstate="firing", alertname!="A2ANoGateway"})
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="A2ATaskFailureRate", agent="bad"}', value: 1 }

  - name: Two gateways that report the same stuck tasks raise one alert, and unobserved tasks none
    interval: 1m
    input_series:
      - series: a2a_gateway_tasks_stuck{job="gw", instance="g1", agent="slow"}
        values: 2x10 0x10
      - series: a2a_gateway_tasks_stuck{job="gw", instance="g2", agent="slow"}
        values: 2x10 0x10
      - series: a2a_gateway_tasks_unobserved{job="gw", instance="g1", agent="private"}
        values: 9x20
    promql_expr_test:
      - expr: count by (alertname, agent, replica, instance) (ALERTS{alertstate="firing", alertname!="A2ANoGateway"})
        eval_time: 4m
        exp_samples: []
      - expr: count by (alertname, agent, replica, instance) (ALERTS{alertstate="firing", alertname!="A2ANoGateway"})
        eval_time: 8m
        exp_samples:
          - { labels: '{alertname="A2ATasksStuck", agent="slow"}', value: 1 }
      - expr: count by (alertname, agent, replica, instance) (ALERTS{alertstate="firing", alertname!="A2ANoGateway"})
        eval_time: 15m
        exp_samples: []
    alert_rule_test:
      - alertname: A2ATasksStuck
        eval_time: 8m
        exp_alerts:
          - exp_labels: { job: gw, agent: slow, severity: warning }
            exp_annotations:
              summary: "Stuck tasks on slow: 2"
              description: The console lists them. If they are only slow, raise `tasks.stuckAfter` for this agent.
              runbook_url: docs/runbook.md#a2atasksstuck

  - name: Broken streams alert, and callers that leave do not
    interval: 1m
    input_series:
      - series: a2a_gateway_streams_ended_total{job="gw", instance="g1", agent="bad", reason="closed_early"}
        values: 0+2x20
      - series: a2a_gateway_streams_ended_total{job="gw", instance="g1", agent="bad", reason="completed"}
        values: 0+10x20
      - series: a2a_gateway_streams_ended_total{job="gw", instance="g1", agent="fine", reason="client_closed"}
        values: 0+50x20
      - series: a2a_gateway_streams_ended_total{job="gw", instance="g1", agent="fine", reason="broken"}
        values: 0+1x20
    promql_expr_test:
      - expr: count by (alertname, agent, replica, instance) (ALERTS{alertstate="firing", alertname!="A2ANoGateway"})
        eval_time: 15m
        exp_samples:
          - { labels: '{alertname="A2AStreamsBroken", agent="bad"}', value: 1 }

  - name: One notification given up or not stored alerts for a while, and retries do not
    interval: 1m
    input_series:
      - series: a2a_gateway_push_notifications_total{job="gw", instance="g1", agent="bad", result="gave_up"}
        values: 0x5 1x30
      - series: a2a_gateway_push_notifications_total{job="gw", instance="g1", agent="full", result="not_stored"}
        values: 0x5 1x30
      - series: a2a_gateway_push_notifications_total{job="gw", instance="g1", agent="fine", result="retried"}
        values: 0+5x35
    promql_expr_test:
      - expr: count by (alertname, agent, replica, instance) (ALERTS{alertstate="firing", alertname!="A2ANoGateway"})
        eval_time: 4m
        exp_samples: []
      - expr: count by (alertname, agent, replica, instance) (ALERTS{alertstate="firing", alertname!="A2ANoGateway"})
        eval_time: 8m
        exp_samples:
          - { labels: '{alertname="A2APushGivenUp", agent="bad"}', value: 1 }
          - { labels: '{alertname="A2APushGivenUp", agent="full"}', value: 1 }
      - expr: count by (alertname, agent, replica, instance) (ALERTS{alertstate="firing", alertname!="A2ANoGateway"})
        eval_time: 30m
        exp_samples: []

  - name: A spike of auth failures alerts, with or without a history, and a steady background does not
    interval: 1m
    input_series:
      - series: a2a_gateway_refusals_total{job="gw", instance="g1", agent="spike", reason="CREDENTIAL_INVALID"}
        values: 0+6x90 600+600x15
      - series: a2a_gateway_refusals_total{job="gw", instance="g1", agent="first", reason="TOO_MANY_FAILURES"}
        values: _x90 0+600x15
      - series: a2a_gateway_refusals_total{job="gw", instance="g1", agent="noisy", reason="CREDENTIAL_MISSING"}
        values: 0+120x105
    promql_expr_test:
      - expr: count by (alertname, agent, replica, instance) (ALERTS{alertstate="firing", alertname!="A2ANoGateway"})
        eval_time: 85m
        exp_samples: []
      - expr: count by (alertname, agent, replica, instance) (ALERTS{alertstate="firing", alertname!="A2ANoGateway"})
        eval_time: 100m
        exp_samples:
          - { labels: '{alertname="A2AAuthFailureSpike", agent="spike"}', value: 1 }
          - { labels: '{alertname="A2AAuthFailureSpike", agent="first"}', value: 1 }

  - name: A card that is held back alerts, and one that is adopted does not
    interval: 1m
    input_series:
      - series: a2a_gateway_security_changes_total{job="gw", instance="g1", agent="opened", result="held_back"}
        values: 0x5 1x10
      - series: a2a_gateway_security_changes_total{job="gw", instance="g1", agent="fine", result="adopted"}
        values: 0x5 1x10
    promql_expr_test:
      - expr: count by (alertname, agent, replica, instance) (ALERTS{alertstate="firing", alertname!="A2ANoGateway"})
        eval_time: 10m
        exp_samples:
          - { labels: '{alertname="A2ACardSecurityHeldBack", agent="opened"}', value: 1 }

  - name: A gateway that stops answering alerts, and another job's target does not
    interval: 1m
    input_series:
      - series: up{job="gw", instance="g1"}
        values: 1x5 0x20
      - series: a2a_gateway_build_info{job="gw", instance="g1", version="1"}
        values: 1x5 stale
      - series: up{job="other", instance="db"}
        values: 0x25
    promql_expr_test:
      - expr: count by (alertname, agent, replica, instance) (ALERTS{alertstate="firing", alertname!="A2ANoGateway"})
        eval_time: 5m
        exp_samples: []
      - expr: count by (alertname, agent, replica, instance) (ALERTS{alertstate="firing", alertname!="A2ANoGateway"})
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="A2AGatewayDown", instance="g1"}', value: 1 }

  - name: Having no gateway alerts, before the first one and when one fleet of two is gone
    interval: 1m
    input_series:
      - series: a2a_gateway_build_info{job="east", instance="g1"}
        values: _x5 1x25
      - series: a2a_gateway_build_info{job="west", instance="g2"}
        values: _x5 1x10 stale
    promql_expr_test:
      - expr: count by (alertname, job) (ALERTS{alertstate="firing"})
        eval_time: 4m
        exp_samples:
          - { labels: '{alertname="A2ANoGateway"}', value: 1 }
      - expr: count by (alertname, job) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples: []
      - expr: count by (alertname, job) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples:
          - { labels: '{alertname="A2ANoGateway", job="west"}', value: 1 }

  - name: A loss of data and a store that is nearly full fire and clear, and a store with no limit never does
    interval: 1m
    input_series:
      - series: a2a_gateway_store_data_losses_total{job="gw", instance="g1", cause="flush"}
        values: 0x5 1x30
      - series: a2a_gateway_store_used_bytes{job="gw", instance="g1"}
        values: 90x15 80x20
      - series: a2a_gateway_store_limit_bytes{job="gw", instance="g1"}
        values: 100x35
      - series: a2a_gateway_store_used_bytes{job="other", instance="g2"}
        values: 90x35
      - series: a2a_gateway_store_limit_bytes{job="other", instance="g2"}
        values: 0x35
    promql_expr_test:
      - expr: count by (alertname, job) (ALERTS{alertstate="firing", alertname!="A2ANoGateway"})
        eval_time: 10m
        exp_samples:
          - { labels: '{alertname="A2AStoreLostData", job="gw"}', value: 1 }
          - { labels: '{alertname="A2AStoreNearlyFull", job="gw"}', value: 1 }
      - expr: count by (alertname, job) (ALERTS{alertstate="firing", alertname!="A2ANoGateway"})
        eval_time: 30m
        exp_samples: []

  - name: A failing guardrail alerts and clears, and one that denies does not
    interval: 1m
    input_series:
      - series: a2a_gateway_guardrail_decisions_total{job="gw", instance="g1", agent="broken", phase="reply", decision="failed_open"}
        values: 0+2x10 20x20
      - series: a2a_gateway_guardrail_decisions_total{job="gw", instance="g1", agent="strict", phase="reply", decision="deny"}
        values: 0+9x30
    promql_expr_test:
      - expr: count by (alertname, agent) (ALERTS{alertstate="firing", alertname!="A2ANoGateway"})
        eval_time: 9m
        exp_samples:
          - { labels: '{alertname="A2AGuardrailFailing", agent="broken"}', value: 1 }
      - expr: count by (alertname, agent) (ALERTS{alertstate="firing", alertname!="A2ANoGateway"})
        eval_time: 25m
        exp_samples: []

  - name: One loop alerts and clears, whether or not it is the agent's first
    interval: 1m
    input_series:
      - series: a2a_gateway_delegation_refusals_total{job="gw", instance="g1", agent="first", limit="depth"}
        values: _x8 1x22
      - series: a2a_gateway_delegation_refusals_total{job="gw", instance="g1", agent="again", limit="calls"}
        values: 4x7 9x22
    promql_expr_test:
      - expr: count by (alertname, agent) (ALERTS{alertstate="firing", alertname!="A2ANoGateway"})
        eval_time: 10m
        exp_samples:
          - { labels: '{alertname="A2ADelegationLimit", agent="first"}', value: 1 }
          - { labels: '{alertname="A2ADelegationLimit", agent="again"}', value: 1 }
      - expr: count by (alertname, agent) (ALERTS{alertstate="firing", alertname!="A2ANoGateway"})
        eval_time: 25m
        exp_samples: []

  - name: Store errors, a rejected config and dropped spans name their gateway, and clear
    interval: 1m
    input_series:
      - series: a2a_gateway_store_errors_total{job="gw", instance="g1", operation="read"}
        values: 0+4x15 60x20
      - series: a2a_gateway_store_errors_total{job="gw", instance="g2", operation="read"}
        values: 0x35
      - series: a2a_gateway_config_last_reload_successful{job="gw", instance="g2"}
        values: 1x5 0x10 1x20
      - series: a2a_gateway_spans_dropped_total{job="gw", instance="g1", reason="queue_full"}
        values: 0+100x15 1500x20
    promql_expr_test:
      - expr: count by (alertname, agent, replica, instance) (ALERTS{alertstate="firing", alertname!="A2ANoGateway"})
        eval_time: 14m
        exp_samples:
          - { labels: '{alertname="A2AStoreErrors", instance="g1"}', value: 1 }
          - { labels: '{alertname="A2AReloadFailed", instance="g2"}', value: 1 }
          - { labels: '{alertname="A2ASpansDropped", instance="g1"}', value: 1 }
      - expr: count by (alertname, agent, replica, instance) (ALERTS{alertstate="firing", alertname!="A2ANoGateway"})
        eval_time: 30m
        exp_samples: []

  - name: A broken source and an agent's alert name their maintainer, and a key warns only before it expires
    interval: 1m
    input_series:
      - series: a2a_gateway_source_problems{job="gw", instance="g1", source="teams/red.yaml", maintainer="red"}
        values: 2x20
      - series: a2a_gateway_source_problems{job="gw", instance="g1", source="teams/blue.yaml"}
        values: 1 0x19
      - series: a2a_gateway_agent_up{job="gw", instance="g1", agent="dead", replica="a"}
        values: 0x20
      - series: a2a_gateway_agent_info{job="gw", instance="g1", agent="dead", maintainer="green"}
        values: 1x20
      - series: a2a_gateway_key_expiry_timestamp_seconds{job="gw", instance="g1", consumer="p", key="soon"}
        values: 86400x20
      - series: a2a_gateway_key_expiry_timestamp_seconds{job="gw", instance="g1", consumer="p", key="far"}
        values: 2000000x20
      - series: a2a_gateway_key_expiry_timestamp_seconds{job="gw", instance="g1", consumer="p", key="past"}
        values: 60x20
    promql_expr_test:
      - expr: count by (alertname, source, maintainer, key) (ALERTS{alertstate="firing", alertname!="A2ANoGateway"})
        eval_time: 10m
        exp_samples:
          - { labels: '{alertname="A2ASourceBroken", source="teams/red.yaml", maintainer="red"}', value: 1 }
          - { labels: '{alertname="A2AAgentDown", maintainer="green"}', value: 1 }
          - { labels: '{alertname="A2AKeyExpiring", key="soon"}', value: 1 }
