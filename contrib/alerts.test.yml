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

  - name: a leak fires an alert, and no healthy shape of memory does
    interval: 1m
    input_series:
      - {series: 'ugc_heap_after_gc_bytes{service="fast"}', values: 2e8+1e7x50 7e8x550}
      - {series: 'ugc_resident_bytes{service="fast, resident"}', values: 2e8+1e7x50 7e8x550}
      - {series: 'ugc_heap_after_gc_bytes{service="slow"}', values: 2e8+5e5x600}
      - {series: 'ugc_heap_after_gc_bytes{service="flat"}', values: 2e8x600}
      - {series: 'ugc_heap_after_gc_bytes{service="one step"}', values: 2e8x20 9e8x580}
      - {series: 'ugc_heap_after_gc_bytes{service="warm-up"}', values: 2e8+3e7x15 6.5e8x585}
    promql_expr_test:
      - expr: count by (service, pace) (count_over_time(ALERTS{alertstate="firing"}[600m]))
        eval_time: 600m
        exp_samples:
          - {labels: '{service="fast", pace="fast"}', value: 1}
          - {labels: '{service="fast, resident", pace="fast"}', value: 1}
          - {labels: '{service="slow", pace="slow"}', value: 1}
