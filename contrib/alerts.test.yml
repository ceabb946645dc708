# For `promtool test rules`: the cases that take too many minutes for a live test.
rule_files: [alerts.yml]
tests:
  - name: each alert fires for its own process, and none for the quiet one
    interval: 1m
    input_series:
      - {series: 'ugc_gc_stopped_seconds_total{pid="quiet"}', values: 0+1x20}
      - {series: 'ugc_gc_thread_stalled_seconds_total{pid="quiet"}', values: 0+1x20}
      - {series: 'ugc_gc_long_pauses_total{pid="quiet", over="0.1"}', values: 0+1x20}
      - {series: 'ugc_gc_stopped_seconds_total{pid="stopped"}', values: 0+7x20}
      - {series: 'ugc_gc_thread_stalled_seconds_total{pid="stalled"}', values: 0+20x20}
      - {series: 'ugc_gc_long_thread_stalls_total{pid="waited", over="1"}', values: 0x17 1x2}
      - {series: 'ugc_gc_pause_seconds_bucket{pid="slow", le="0.25"}', values: 0x20}
      - {series: 'ugc_gc_pause_seconds_bucket{pid="slow", le="0.5"}', values: 0+1x20}
      - {series: 'ugc_gc_pause_seconds_bucket{pid="slow", le="+Inf"}', values: 0+1x20}
      - {series: 'ugc_oom_kills_total{pid="quiet"}', values: 0x20}
      - {series: 'ugc_oom_kills_total{pid="killed"}', values: 0x17 1x1 stale}
      - {series: 'ugc_heap_exhaustions_total{pid="exhausted"}', values: 0x17 1x2}
      - {series: 'ugc_lost_hits_total{instance="lossy"}', values: 0x17 9x2}
      - {series: 'ugc_lost_hits_total{instance="gone"}', values: 0x5 stale}
      - {series: 'up{instance="gone"}', values: 1x5 0x14}
      - {series: 'up{instance="another exporter"}', values: 0x20}
    promql_expr_test:
      - expr: count by (alertname, pid, instance) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="MuchTimeInGc", pid="stopped"}', value: 1}
          - {labels: '{alertname="MuchTimeStalled", pid="stalled"}', value: 1}
          - {labels: '{alertname="GcThreadsStalled", pid="waited"}', value: 1}
          - {labels: '{alertname="LongGcPauses", pid="slow"}', value: 1}
          - {labels: '{alertname="OomKilled", pid="killed"}', value: 1}
          - {labels: '{alertname="HeapExhausted", pid="exhausted"}', value: 1}
          - {labels: '{alertname="GcHitsLost", instance="lossy"}', value: 1}
          - {labels: '{alertname="GcNotTraced", instance="gone"}', value: 1}

  - name: a count at the first scrape is news only in a process that was attached lately
    interval: 1m
    input_series:
      - {series: 'ugc_gc_long_pauses_total{pid="new", over="1"}', values: _x10 1x10}
      - {series: 'ugc_process_attach_time_seconds{pid="new"}', values: _x10 590x10}
      - {series: 'ugc_gc_long_pauses_total{pid="old", over="1"}', values: _x10 1x10}
      - {series: 'ugc_process_attach_time_seconds{pid="old"}', values: _x10 0x10}
    promql_expr_test:
      - expr: count by (alertname, pid) (ALERTS)
        eval_time: 11m
        exp_samples:
          - {labels: '{alertname="LongGcPauses", pid="new"}', value: 1}
      - expr: ALERTS
        eval_time: 16m
        exp_samples: []

  - name: a leak fires an alert with its time left, and a warm-up does not
    interval: 1m
    input_series:
      - {series: 'ugc_memory_seconds_to_limit{service="leak", end="low"}', values: 14400-60x60}
      - {series: 'ugc_memory_seconds_to_limit{service="warm-up", end="low"}', values: 900x15 stale}
      - {series: 'ugc_memory_seconds_to_limit{service="months", end="low"}', values: 1e7x60}
    promql_expr_test:
      - expr: count by (service) (count_over_time(ALERTS{alertstate="firing"}[60m]))
        eval_time: 60m
        exp_samples:
          - {labels: '{service="leak"}', value: 1}
    alert_rule_test:
      - alertname: MemoryLeak
        eval_time: 60m
        exp_alerts:
          - exp_labels: {service: leak, end: low}
            exp_annotations:
              summary: "leak has leaked for half an hour, and may reach its limit in 3h 0m 0s: run ugc -S --brief -d 120 --match leak on "
