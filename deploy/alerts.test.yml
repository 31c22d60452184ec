# Each case has an instance or a primary that must alert, and one that must not.
rule_files: [alerts.yml]

tests:
  # A restart does not alert.
  - interval: 1m
    input_series:
      - { series: 'up{job="sluicegate",instance="a"}', values: 0x5 }
      - { series: 'up{job="sluicegate",instance="b"}', values: 1 1 1 0 0 1 }
    alert_rule_test:
      - { alertname: SluicegateDown, eval_time: 1m }
      - alertname: SluicegateDown
        eval_time: 4m
        exp_alerts:
          - exp_labels: { severity: critical, job: sluicegate, instance: a }
            exp_annotations:
              summary: "a does not answer scrapes."

  # Ordinary refusals do not alert.
  - interval: 1m
    input_series:
      - { series: 'sluicegate_refusals_total{instance="a",reason="unavailable"}', values: 0+5x9 }
      - { series: 'sluicegate_refusals_total{instance="b",reason="over-limit"}', values: 0+5x9 }
    alert_rule_test:
      - { alertname: SluicegateFailingClosed, eval_time: 2m }
      - alertname: SluicegateFailingClosed
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: critical, instance: a, reason: unavailable }
            exp_annotations:
              summary: "a refuses requests because Redis is away."

  # One failed write does not alert.
  - interval: 1m
    input_series:
      - { series: 'sluicegate_file_up{instance="a"}', values: 1 0 0 }
      - { series: 'sluicegate_file_up{instance="b"}', values: 1 0 1 }
    alert_rule_test:
      - { alertname: SluicegateFileNotSaved, eval_time: 1m }
      - alertname: SluicegateFileNotSaved
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: critical, instance: a }
            exp_annotations:
              summary: "a cannot write its store's file, so a restart would lose usage."

  # A quick failover does not alert.
  - interval: 1m
    input_series:
      - { series: 'sluicegate_store_up{instance="a",primary="p"}', values: 1 0 0 }
      - { series: 'sluicegate_store_up{instance="b",primary="p"}', values: 1 1 0 }
    alert_rule_test:
      - { alertname: SluicegateStoreDown, eval_time: 1m }
      - alertname: SluicegateStoreDown
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, primary: p }
            exp_annotations:
              summary: "a cannot use Redis at p. Its log says why."

  # 2% alerts. 0.75% of admitted and refused together does not.
  - interval: 1m
    input_series:
      - { series: 'sluicegate_degraded_decisions_total{instance="a"}', values: 0+20x20 }
      - { series: 'sluicegate_decisions_total{instance="a",outcome="admitted"}', values: 0+1000x20 }
      - { series: 'sluicegate_degraded_decisions_total{instance="b"}', values: 0+15x20 }
      - { series: 'sluicegate_decisions_total{instance="b",outcome="admitted"}', values: 0+1000x20 }
      - { series: 'sluicegate_decisions_total{instance="b",outcome="refused"}', values: 0+1000x20 }
    alert_rule_test:
      - { alertname: SluicegateDegraded, eval_time: 5m }
      - alertname: SluicegateDegraded
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations:
              summary: "a decides over 1% of requests without Redis."

  # 5% of slow calls alert, and 0.5% do not.
  - interval: 1m
    input_series:
      - { series: 'sluicegate_store_call_duration_seconds_bucket{instance="a",le="0.025"}', values: 0+950x20 }
      - { series: 'sluicegate_store_call_duration_seconds_bucket{instance="a",le="0.05"}', values: 0+1000x20 }
      - { series: 'sluicegate_store_call_duration_seconds_bucket{instance="a",le="+Inf"}', values: 0+1000x20 }
      - { series: 'sluicegate_store_call_duration_seconds_bucket{instance="b",le="0.025"}', values: 0+995x20 }
      - { series: 'sluicegate_store_call_duration_seconds_bucket{instance="b",le="0.05"}', values: 0+1000x20 }
      - { series: 'sluicegate_store_call_duration_seconds_bucket{instance="b",le="+Inf"}', values: 0+1000x20 }
    alert_rule_test:
      - { alertname: SluicegateStoreSlow, eval_time: 5m }
      - alertname: SluicegateStoreSlow
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations:
              summary: "1% of the calls from a to Redis take over 25 ms."

  # Two instances that see one primary alert once. A Redis with no cap is never full.
  - interval: 1m
    input_series:
      - { series: 'sluicegate_redis_memory_used_bytes{instance="a",primary="p"}', values: 95x9 }
      - { series: 'sluicegate_redis_memory_max_bytes{instance="a",primary="p"}', values: 100x9 }
      - { series: 'sluicegate_redis_memory_used_bytes{instance="b",primary="p"}', values: 95x9 }
      - { series: 'sluicegate_redis_memory_max_bytes{instance="b",primary="p"}', values: 100x9 }
      - { series: 'sluicegate_redis_memory_used_bytes{instance="a",primary="q"}', values: 95x9 }
      - { series: 'sluicegate_redis_memory_max_bytes{instance="a",primary="q"}', values: 0x9 }
      - { series: 'sluicegate_redis_memory_used_bytes{instance="a",primary="r"}', values: 80x9 }
      - { series: 'sluicegate_redis_memory_max_bytes{instance="a",primary="r"}', values: 100x9 }
    alert_rule_test:
      - { alertname: SluicegateRedisNearlyFull, eval_time: 2m }
      - alertname: SluicegateRedisNearlyFull
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, primary: p }
            exp_annotations:
              summary: "Redis at p has used over 90% of maxmemory."

  # Evictions of long ago do not alert.
  - interval: 1m
    input_series:
      - { series: 'sluicegate_redis_evicted_keys_total{instance="a",primary="p"}', values: 7 7 7 9 }
      - { series: 'sluicegate_redis_evicted_keys_total{instance="a",primary="q"}', values: 7x3 }
    alert_rule_test:
      - { alertname: SluicegateRedisEvicting, eval_time: 2m }
      - alertname: SluicegateRedisEvicting
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: warning, primary: p }
            exp_annotations:
              summary: "Redis at p evicts keys, which resets limits. Give it memory, and noeviction."

  # A short flood does not alert.
  - interval: 1m
    input_series:
      - { series: 'sluicegate_memory_evictions_total{instance="a"}', values: 0+9x20 }
      - { series: 'sluicegate_memory_evictions_total{instance="b"}', values: 0 900x20 }
    alert_rule_test:
      - { alertname: SluicegateMemoryFull, eval_time: 10m }
      - alertname: SluicegateMemoryFull
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations:
              summary: "a drops counters in use. Raise max_memory, unless this is a flood."

  # A typo that is soon mended does not alert.
  - interval: 1m
    input_series:
      - { series: 'sluicegate_policy_stale{instance="a"}', values: 1x9 }
      - { series: 'sluicegate_policy_stale{instance="b"}', values: 1 1 1 0x6 }
    alert_rule_test:
      - { alertname: SluicegatePolicyStale, eval_time: 2m }
      - alertname: SluicegatePolicyStale
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations:
              summary: "a cannot load its policy, and would not survive a restart."

  # A receiver that catches up does not alert.
  - interval: 1m
    input_series:
      - { series: 'sluicegate_webhook_lag_seconds{job="stuck",instance="a"}', values: 0+60x15 }
      - { series: 'sluicegate_webhook_lag_seconds{job="stuck",instance="b"}', values: 0+60x15 }
      - { series: 'sluicegate_webhook_lag_seconds{job="slow",instance="c"}', values: 0+60x7 0x8 }
      - { series: 'sluicegate_webhook_lost_total{instance="a"}', values: 0x10 7x5 }
      - { series: 'sluicegate_events_dropped_total{instance="a"}', values: 0x15 }
      - { series: 'sluicegate_events_dropped_total{instance="b"}', values: 0x10 2x5 }
    alert_rule_test:
      - { alertname: SluicegateWebhookBehind, eval_time: 9m }
      - alertname: SluicegateWebhookBehind
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: warning, job: stuck }
            exp_annotations:
              summary: "Events have waited over 5 minutes for the webhook, whose receiver is slow or failing."
      - { alertname: SluicegateEventsLost, eval_time: 9m }
      - alertname: SluicegateEventsLost
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: critical, instance: a }
            exp_annotations:
              summary: "a has lost events, because the webhook or Redis was away for too long."
          - exp_labels: { severity: critical, instance: b }
            exp_annotations:
              summary: "b has lost events, because the webhook or Redis was away for too long."

  # One reply without its cost does not alert.
  - interval: 1m
    input_series:
      - { series: 'sluicegate_missing_costs_total{instance="a"}', values: 0+3x20 }
      - { series: 'sluicegate_missing_costs_total{instance="b"}', values: 0+0x16 1+0x3 }
    alert_rule_test:
      - alertname: SluicegateCostsMissing
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations:
              summary: "a charges estimates, because true costs do not arrive."

  # A minority of refusals does not alert, nor does a trickle.
  - interval: 1m
    input_series:
      - { series: 'sluicegate_limit_decisions_total{limit="api",tier="pro",outcome="admitted"}', values: 0+100x20 }
      - { series: 'sluicegate_limit_decisions_total{limit="api",tier="pro",outcome="refused"}', values: 0+600x20 }
      - { series: 'sluicegate_limit_decisions_total{limit="wide",tier="pro",outcome="admitted"}', values: 0+900x20 }
      - { series: 'sluicegate_limit_decisions_total{limit="wide",tier="pro",outcome="refused"}', values: 0+600x20 }
      - { series: 'sluicegate_limit_decisions_total{limit="login",tier="pro",outcome="admitted"}', values: 0+0x20 }
      - { series: 'sluicegate_limit_decisions_total{limit="login",tier="pro",outcome="refused"}', values: 0+5x20 }
    alert_rule_test:
      - { alertname: SluicegateLimitRefusesMost, eval_time: 10m }
      - alertname: SluicegateLimitRefusesMost
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: info, limit: api, tier: pro }
            exp_annotations:
              summary: "api refuses most requests of tier pro. See `sluicegate top`."
