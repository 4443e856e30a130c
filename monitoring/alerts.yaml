# Prometheus alert rules. docs/monitoring.md explains the series.
groups:
  - name: picket
    rules:
      - alert: PicketNoReplicaReady
        expr: absent(picket_replica_ready == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica can reach Postgres, so nothing can be disconnected and no lease is renewed.
      - alert: PicketSidecarsBehind
        expr: max(picket_fleet_behind) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Sidecars are serving under an old policy. `picket fleet list` names them.
      - alert: PicketSidecarsOutOfReach
        expr: max(picket_fleet_out_of_reach) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Sidecars hold a lease and are not connected, so a disconnect would not reach them.
      - alert: PicketSidecarsRefusingPolicy
        expr: max(picket_fleet_refusing) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Sidecars cannot apply or store their policy. `picket fleet list` says why.
      - alert: PicketSidecarNotReady
        expr: picket_sidecar_ready == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A sidecar refuses every call. Its /readyz says why.
      - alert: PicketLeaseRunningOut
        expr: picket_sidecar_lease_remaining_seconds < 900 and picket_sidecar_connected == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: A sidecar is cut off, and will refuse every call within 15 minutes.
      - alert: PicketAuditBacklog
        expr: picket_sidecar_audit_backlog > 10000
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A sidecar's records are not reaching the control plane. When its spool is full, it refuses calls.
      - alert: PicketSiemBehind
        expr: max(picket_audit_unforwarded) > 0 and sum(rate(picket_audit_records_forwarded_total[5m])) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Audit records are not reaching the SIEM.
      - alert: PicketSiemRejecting
        expr: sum(increase(picket_audit_records_rejected_total[30m])) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: The SIEM has rejected audit records, which are in Postgres. The control plane's log says why.
      - alert: PicketWebhookFailing
        expr: max(picket_webhooks_failing) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A webhook is not taking its events. `picket webhook list` says why.
      - alert: PicketClockWrong
        expr: sum(increase(picket_clock_faults_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A replica's clock or Postgres's is wrong or has jumped, so nothing is deleted for its age. `picket doctor` says which.
      - alert: PicketHostileRefusals
        expr: sum by (picket_server, picket_defence) (rate(picket_refusals_total{picket_defence=~"egress|pinning|screening"}[5m])) > 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A server keeps being refused for what it is sent or what it has become. See `picket audit count`.
      - alert: PicketOrderInResult
        expr: sum(increase(picket_result_orders_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A result gave an agent an order, and flow then asked about a call. `picket audit search --flow` quotes it.
