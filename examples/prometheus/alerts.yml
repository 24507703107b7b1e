# Alert rules for the text that freshet.metrics() returns. docs/monitoring.md says how to scrape it.
groups:
  - name: freshet
    rules:
      # One alert for each thing to mend. The tables that it holds back raise none of their own.
      - alert: FreshetNeedsAttention
        expr: freshet_problem{is_root="true"}
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.name }}: {{ $labels.cause }}"
          description: Look up the cause in docs/troubleshooting.md. freshet.health has the details.

      # A table's cause can change from scrape to scrape, which starts the two minutes above anew. This rule goes by the lag.
      - alert: FreshetTablesFarBehind
        expr: count without (name) (freshet_lag_seconds > 5 * freshet_target_lag_seconds and freshet_lag_seconds > 300)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $value }} tables lag by more than five times their target"

      - alert: FreshetLagOftenMissed
        expr: count without (name) (freshet_time_within_lag_ratio < 0.95)
        for: 1h
        labels:
          severity: info
        annotations:
          summary: "{{ $value }} tables kept their target lag for less than 95% of the last day"

      - alert: FreshetStreamNotConsumed
        expr: freshet_stream_pending_seconds > 3600
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.name }} has changes that are {{ $value | humanizeDuration }} old"

      - alert: FreshetMetricsMissing
        expr: absent(freshet_problems)
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: No metrics of freshet arrive
