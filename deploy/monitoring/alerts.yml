# Prometheus alert rules for reknit. They expect the console to be scraped as the job `reknit`.
groups:
  - name: reknit
    rules:
      - alert: ReknitDown
        expr: up{job="reknit"} == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "The console does not answer, or cannot reach the bus."}
      - alert: ReknitWorkerStopped
        expr: reknit_worker_replicas == 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "No {{ $labels.worker }} worker is running."}
      - alert: ReknitWorkerBehind
        expr: reknit_worker_lag_seconds > 120
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "The {{ $labels.worker }} worker is {{ $value | humanizeDuration }} behind."}
      - alert: ReknitStreamNearlyFull
        expr: reknit_stream_messages{stream!="REKNIT_DEAD"} / reknit_stream_limit > 0.9
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.stream }} is {{ $value | humanizePercentage }} full."}
      - alert: ReknitSkillQuarantined
        expr: reknit_skill_quarantined == 1
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.skill }} is quarantined."}
      - alert: ReknitErrorsRising
        expr: reknit_errors{trend="rising"} > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Errors have risen in the last hour. The console's first page lists them."}
      - alert: ReknitNewErrors
        expr: reknit_errors{trend="new"} > 0
        labels: {severity: info}
        annotations: {summary: "Errors have begun in the last hour. The console's first page lists them."}
      - alert: ReknitSkillSlower
        expr: |
          histogram_quantile(0.95, rate(reknit_skill_call_duration_seconds_bucket[15m]))
            > 3 * histogram_quantile(0.95, rate(reknit_skill_call_duration_seconds_bucket[1d] offset 1h))
          and rate(reknit_skill_call_duration_seconds_count[15m]) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "The p95 of {{ $labels.skill }} is over three times that of the day before."}
      - alert: ReknitOrdersNeedAPerson
        expr: reknit_orders{status="needs_human"} > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Orders wait for a person: {{ $value }}."}
      - alert: ReknitCostDoubled
        expr: reknit_cost_today > 2 * (max_over_time(reknit_cost_today[7d] offset 1d) > 0)
        labels: {severity: warning}
        annotations: {summary: "Today's cost from {{ $labels.source }} is twice that of the week's dearest day."}
      - alert: ReknitDeadLetters
        expr: delta(reknit_stream_messages{stream="REKNIT_DEAD"}[15m]) > 0
        labels: {severity: info}
        annotations: {summary: "Workers have given up on messages. `reknit dead` lists them."}
