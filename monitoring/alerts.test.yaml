# promtool test rules alerts.test.yaml
rule_files: [alerts.yaml]
tests:
  - name: a healthy fleet raises nothing
    interval: 1m
    input_series:
      - {series: 'picket_replica_ready', values: 1x20}
      - {series: 'picket_fleet_behind', values: 0x5 3 0x14}
      - {series: 'picket_fleet_out_of_reach', values: 0x20}
      - {series: 'picket_fleet_refusing', values: 0x20}
      - {series: 'picket_sidecar_ready', values: 0 1x19}
      - {series: 'picket_sidecar_lease_remaining_seconds', values: 60x20}
      - {series: 'picket_sidecar_connected', values: 1x20}
      - {series: 'picket_sidecar_audit_backlog', values: 50x20}
      - {series: 'picket_audit_unforwarded', values: 5x20}
      - {series: 'picket_audit_records_forwarded_total', values: 0+9x20}
      - {series: 'picket_audit_records_rejected_total', values: 0x20}
      - {series: 'picket_clock_faults_total', values: 0x20}
      - {series: 'picket_refusals_total{picket_defence="approvals",picket_server="s"}', values: 0+60x20}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[20m])', eval_time: 20m, exp_samples: []}
  - interval: 1m
    input_series:
      - {series: 'picket_replica_ready', values: 0x20}
    promql_expr_test:
      - expr: count(ALERTS{alertname="PicketNoReplicaReady", alertstate="firing"})
        eval_time: 20m
        exp_samples: [{value: 1}]
  - interval: 1m
    input_series:
      - {series: 'picket_fleet_behind', values: 2x20}
    promql_expr_test:
      - expr: count(ALERTS{alertname="PicketSidecarsBehind", alertstate="firing"})
        eval_time: 20m
        exp_samples: [{value: 1}]
  - interval: 1m
    input_series:
      - {series: 'picket_fleet_out_of_reach', values: 1x20}
    promql_expr_test:
      - expr: count(ALERTS{alertname="PicketSidecarsOutOfReach", alertstate="firing"})
        eval_time: 20m
        exp_samples: [{value: 1}]
  - interval: 1m
    input_series:
      - {series: 'picket_fleet_refusing', values: 1x20}
    promql_expr_test:
      - expr: count(ALERTS{alertname="PicketSidecarsRefusingPolicy", alertstate="firing"})
        eval_time: 20m
        exp_samples: [{value: 1}]
  - interval: 1m
    input_series:
      - {series: 'picket_sidecar_ready', values: 0x20}
    promql_expr_test:
      - expr: count(ALERTS{alertname="PicketSidecarNotReady", alertstate="firing"})
        eval_time: 20m
        exp_samples: [{value: 1}]
  - interval: 1m
    input_series:
      - {series: 'picket_sidecar_lease_remaining_seconds', values: 800-10x20}
      - {series: 'picket_sidecar_connected', values: 0x20}
    promql_expr_test:
      - expr: count(ALERTS{alertname="PicketLeaseRunningOut", alertstate="firing"})
        eval_time: 20m
        exp_samples: [{value: 1}]
  - interval: 1m
    input_series:
      - {series: 'picket_sidecar_audit_backlog', values: 20000x20}
    promql_expr_test:
      - expr: count(ALERTS{alertname="PicketAuditBacklog", alertstate="firing"})
        eval_time: 20m
        exp_samples: [{value: 1}]
  - interval: 1m
    input_series:
      - {series: 'picket_audit_unforwarded', values: 5x20}
      - {series: 'picket_audit_records_forwarded_total', values: 7x20}
    promql_expr_test:
      - expr: count(ALERTS{alertname="PicketSiemBehind", alertstate="firing"})
        eval_time: 20m
        exp_samples: [{value: 1}]
  - interval: 1m
    input_series:
      - {series: 'picket_audit_records_rejected_total', values: 0+1x20}
    promql_expr_test:
      - expr: count(ALERTS{alertname="PicketSiemRejecting", alertstate="firing"})
        eval_time: 20m
        exp_samples: [{value: 1}]
  - interval: 1m
    input_series:
      - {series: 'picket_refusals_total{picket_defence="egress",picket_server="s"}', values: 0+60x20}
    promql_expr_test:
      - expr: count(ALERTS{alertname="PicketHostileRefusals", alertstate="firing"})
        eval_time: 20m
        exp_samples: [{value: 1}]
  - interval: 1m
    input_series:
      - {series: 'picket_webhooks_failing', values: 1x20}
    promql_expr_test:
      - expr: count(ALERTS{alertname="PicketWebhookFailing", alertstate="firing"})
        eval_time: 20m
        exp_samples: [{value: 1}]
  - name: a jump of a few seconds raises the alert, and it ends by itself
    interval: 1m
    input_series:
      - {series: 'picket_clock_faults_total', values: 0x5 3x25}
    promql_expr_test:
      - expr: count(ALERTS{alertname="PicketClockWrong", alertstate="firing"})
        eval_time: 8m
        exp_samples: [{value: 1}]
      - expr: count(ALERTS{alertname="PicketClockWrong", alertstate="firing"})
        eval_time: 20m
        exp_samples: []
  - interval: 1m
    input_series:
      - {series: 'picket_result_orders_total', values: 0x5 1x25}
    promql_expr_test:
      - expr: count(ALERTS{alertname="PicketOrderInResult", alertstate="firing"})
        eval_time: 8m
        exp_samples: [{value: 1}]
