groups:
  # A stop's figures are recorded just before the process exits, so no scrape sees them: they must be
  # pushed. Each is then a series of one sample, in which rate() and increase() would find nothing.
  - name: lastcall-stop
    rules:
      - alert: LastcallSlowDrain
        expr: |
          max by (job, instance) (max_over_time(lastcall_stop_duration_seconds{lastcall_phase="drain"}[15m]))
            > 0.5 * max by (job, instance) (max_over_time(lastcall_stop_budget_seconds[15m]))
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} spent over half of its stop budget on a drain"
      - alert: LastcallInterruptedWork
        expr: sum by (job, lastcall_kind) (max_over_time(lastcall_stop_interrupted_total[15m])) > 0
        labels: {severity: critical}
        annotations:
          summary: "A stop of {{ $labels.job }} left work {{ $labels.lastcall_kind }}"

  - name: lastcall-running
    rules:
      - alert: LastcallOutage
        expr: max by (job, messaging_destination_name) (lastcall_consumer_breaker_open) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} is waiting out an outage on {{ $labels.messaging_destination_name }}"
      - alert: LastcallStalledPartition
        expr: sum by (job, messaging_destination_name) (lastcall_consumer_stalled) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} makes no progress on a partition of {{ $labels.messaging_destination_name }}"
      - alert: LastcallLagGrowing
        expr: |
          sum by (job, messaging_destination_name) (lastcall_consumer_lag) > 10000
            and sum by (job, messaging_destination_name) (deriv(lastcall_consumer_lag[10m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} is falling behind on {{ $labels.messaging_destination_name }}"
      - alert: LastcallDeadLetters
        expr: sum by (job, messaging_destination_name) (increase(lastcall_consumer_outcomes_total{lastcall_outcome="dead-letter"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} has dead-lettered messages of {{ $labels.messaging_destination_name }}"
      # One refusal is usual during a rebalance.
      - alert: LastcallCommitsFailing
        expr: sum by (job, instance) (increase(lastcall_consumer_commit_failures_total[5m])) > 10
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The commits of {{ $labels.job }} are failing, so a crash would repeat more"
      - alert: LastcallOutboxStuck
        expr: max by (job, lastcall_service) (lastcall_outbox_age_seconds) > 60
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The outbox of {{ $labels.lastcall_service }} is not being published"
      - alert: LastcallCheckFailing
        expr: max by (job, lastcall_check) (lastcall_check_failing) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} runs degraded, without {{ $labels.lastcall_check }}"
      - alert: LastcallLeaseLost
        expr: sum by (job) (increase(lastcall_lock_leases_lost_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} lost a lease, so two holders may have overlapped"
      - alert: LastcallJobFailing
        expr: sum by (job, lastcall_job) (increase(lastcall_job_runs_total{lastcall_outcome="failed"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "The scheduled job {{ $labels.lastcall_job }} has failed"
