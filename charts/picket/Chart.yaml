apiVersion: v2
name: picket
description: Lets AI agents use MCP servers that you do not fully trust
type: application
version: 0.1.0
appVersion: 0.1.0
# For native sidecars, the sleep action and webhooks' match conditions.
kubeVersion: ">=1.30.0-0"
