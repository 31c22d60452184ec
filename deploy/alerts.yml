# Prometheus alert rules. Test a change with: promtool test rules alerts.test.yml
groups:
  - name: sluicegate
    rules:
      - alert: SluicegateDown
        expr: up{job="sluicegate"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."

      - alert: SluicegateFailingClosed
        expr: rate(sluicegate_refusals_total{reason="unavailable"}[2m]) > 0
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} refuses requests because Redis is away."

      - alert: SluicegateStoreDown
        expr: sluicegate_store_up == 0
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot use Redis at {{ $labels.primary }}. Its log says why."

      - alert: SluicegateFileNotSaved
        expr: sluicegate_file_up == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot write its store's file, so a restart would lose usage."

      - alert: SluicegateDegraded
        expr: >-
          rate(sluicegate_degraded_decisions_total[5m])
          / sum without (outcome) (rate(sluicegate_decisions_total[5m])) > 0.01
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} decides over 1% of requests without Redis."

      - alert: SluicegateStoreSlow
        expr: histogram_quantile(0.99, rate(sluicegate_store_call_duration_seconds_bucket[5m])) > 0.025
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "1% of the calls from {{ $labels.instance }} to Redis take over 25 ms."

      - alert: SluicegateRedisNearlyFull
        expr: max by (job, primary) (sluicegate_redis_memory_used_bytes / (sluicegate_redis_memory_max_bytes > 0)) > 0.9
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Redis at {{ $labels.primary }} has used over 90% of maxmemory."

      - alert: SluicegateRedisEvicting
        expr: max by (job, primary) (increase(sluicegate_redis_evicted_keys_total[10m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "Redis at {{ $labels.primary }} evicts keys, which resets limits. Give it memory, and noeviction."

      - alert: SluicegateMemoryFull
        expr: rate(sluicegate_memory_evictions_total[5m]) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} drops counters in use. Raise max_memory, unless this is a flood."

      - alert: SluicegateCostsMissing
        expr: rate(sluicegate_missing_costs_total[5m]) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} charges estimates, because true costs do not arrive."

      - alert: SluicegatePolicyStale
        expr: sluicegate_policy_stale == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot load its policy, and would not survive a restart."

      - alert: SluicegateWebhookBehind
        expr: max by (job) (sluicegate_webhook_lag_seconds) > 300
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Events have waited over 5 minutes for the webhook, whose receiver is slow or failing."

      - alert: SluicegateEventsLost
        expr: increase(sluicegate_webhook_lost_total[10m]) > 0 or increase(sluicegate_events_dropped_total[10m]) > 0
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} has lost events, because the webhook or Redis was away for too long."

      - alert: SluicegateLimitRefusesMost
        expr: >-
          sum by (job, limit, tier) (rate(sluicegate_limit_decisions_total{outcome="refused"}[5m])) > 1
          and sum by (job, limit, tier) (rate(sluicegate_limit_decisions_total{outcome="refused"}[5m]))
          > sum by (job, limit, tier) (rate(sluicegate_limit_decisions_total{outcome="admitted"}[5m]))
        for: 15m
        labels: { severity: info }
        annotations:
          summary: "{{ $labels.limit }} refuses most requests of tier {{ $labels.tier }}. See `sluicegate top`."
