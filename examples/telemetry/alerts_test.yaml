# For `promtool test rules`.
rule_files: [alerts.yaml]
evaluation_interval: 1m

tests:
  - name: a stop's single sample fires, and ages out
    interval: 1m
    input_series:
      - {series: 'lastcall_stop_budget_seconds{job="billing",instance="slow"}', values: 20 20 20}
      - {series: 'lastcall_stop_budget_seconds{job="billing",instance="quick"}', values: 20 20 20}
      - {series: 'lastcall_stop_duration_seconds{job="billing",instance="slow",lastcall_phase="drain"}', values: _ _ 15}
      - {series: 'lastcall_stop_duration_seconds{job="billing",instance="quick",lastcall_phase="drain"}', values: _ _ 1}
      - {series: 'lastcall_stop_duration_seconds{job="billing",instance="quick",lastcall_phase="withdraw"}', values: _ _ 12}
      - {series: 'lastcall_stop_interrupted_total{job="billing",instance="slow",lastcall_kind="interrupted"}', values: _ _ 3}
      - {series: 'lastcall_stop_interrupted_total{job="billing",instance="slow",lastcall_kind="abandoned"}', values: _ _ 0}
    alert_rule_test:
      - alertname: LastcallSlowDrain
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: billing, instance: slow, severity: warning}
            exp_annotations: {summary: billing spent over half of its stop budget on a drain}
      - alertname: LastcallInterruptedWork
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: billing, lastcall_kind: interrupted, severity: critical}
            exp_annotations: {summary: A stop of billing left work interrupted}
      - {alertname: LastcallSlowDrain, eval_time: 20m}
      - {alertname: LastcallInterruptedWork, eval_time: 20m}

  - name: only a long outage fires
    interval: 1m
    input_series:
      - {series: 'lastcall_consumer_breaker_open{job="billing",messaging_destination_name="orders"}', values: 0 1x9}
      - {series: 'lastcall_consumer_breaker_open{job="billing",messaging_destination_name="refunds"}', values: 0x5 1 1 1}
    alert_rule_test:
      - alertname: LastcallOutage
        eval_time: 8m
        exp_alerts:
          - exp_labels: {job: billing, messaging_destination_name: orders, severity: critical}
            exp_annotations: {summary: billing is waiting out an outage on orders}
