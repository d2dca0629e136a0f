apiVersion: v2
name: a2a-gateway
description: A task-aware reverse proxy for fleets of A2A (Agent2Agent) agents
type: application
version: 0.2.0
appVersion: 0.2.0
# The first release in which EndpointSlices always say that a pod is terminating.
kubeVersion: ">=1.26.0-0"
keywords: [a2a, agents, gateway]
