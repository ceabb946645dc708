# For `promtool test rules`: the cases that take too many minutes for a live test.
rule_files: [alerts.yml]
tests:
  - name: each event fires an alert for its own process, and none for the quiet one
    interval: 1m
    input_series:
      - {series: 'ugc_gc_long_pauses_total{pid="quiet", over="0.1"}', values: 0+1x20}
      - {series: 'ugc_gc_long_thread_stalls_total{pid="waited", over="1"}', values: 0x17 1x2}
      - {series: 'ugc_oom_kills_total{pid="quiet"}', values: 0x20}
      - {series: 'ugc_oom_kills_total{pid="killed"}', values: 0x17 1x1 stale}
      - {series: 'ugc_heap_exhaustions_total{pid="exhausted"}', values: 0x17 1x2}
      - {series: 'ugc_lost_hits_total{instance="lossy"}', values: 0x17 9x2}
      - {series: 'ugc_gap{instance="short", pid="1", cause="shortfall"}', values: _x17 1x3}
      - {series: 'ugc_gap{instance="stripped", pid="1", cause="blind-spot"}', values: 1x20}
      - {series: 'ugc_lost_hits_total{instance="gone"}', values: 0x5 stale}
      - {series: 'up{instance="gone"}', values: 1x5 0x14}
      - {series: 'up{instance="another exporter"}', values: 0x20}
    promql_expr_test:
      - expr: count by (alertname, pid, instance) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="GcThreadsStalled", pid="waited"}', value: 1}
          - {labels: '{alertname="OomKilled", pid="killed"}', value: 1}
          - {labels: '{alertname="HeapExhausted", pid="exhausted"}', value: 1}
          - {labels: '{alertname="GcHitsLost", instance="lossy"}', value: 1}
          - {labels: '{alertname="GcHitsLost", instance="short"}', value: 1}
          - {labels: '{alertname="GcNotTraced", instance="gone"}', value: 1}

  - name: a finding fires one alert for its service once it lasts, by process and by service
    interval: 1m
    input_series:
      - {series: 'ugc_alarm{service="stopped", name="much-time-stopped"}', values: 1x20}
      - {series: 'ugc_alarm{service="stopped", name="heap-full"}', values: 1x20}
      - {series: 'ugc_alarm{service="busy", name="much-cpu"}', values: 1x20}
      - {series: 'ugc_alarm{service="one worker", pid="1", name="memory-stalls"}', values: 0x20}
      - {series: 'ugc_alarm{service="one worker", pid="2", name="memory-stalls"}', values: 1x20}
      - {series: 'ugc_alarm{service="new workers", pid="1", name="much-cpu"}', values: 1x14 stale}
      - {series: 'ugc_alarm{service="new workers", pid="2", name="much-cpu"}', values: _x16 1x4}
      - {series: 'ugc_alarm{service="ugc restarts", name="much-cpu"}', values: 1x14 stale 1x4}
      - {series: 'ugc_alarm{service="recurs", name="long-pause"}', values: 0x12 1 0 1 0 1 0 1 0}
      - {series: 'ugc_alarm{service="throttled", name="cpu-throttled"}', values: 1x20}
      - {series: 'ugc_alarm{service="once", name="long-pause"}', values: 0x9 1 1 0x8}
      - {series: 'ugc_alarm{service="starts", name="much-time-stopped"}', values: 1x7 0x12}
      - {series: 'ugc_alarm{service="warms up", name="heap-growth"}', values: 1x20}
      # Together, 16 workers stand still for 12.8% of the time, and stall for twice that.
      - {series: 'ugc_gc_stopped_seconds_total{service="many workers"}', values: 0+7.68x20}
      - {series: 'ugc_gc_thread_stalled_seconds_total{service="many workers"}', values: 0+15.36x20}
      - {series: 'ugc_process_traced{service="many workers"}', values: 16x20}
    promql_expr_test:
      - expr: count by (alertname, service) (count_over_time(ALERTS{alertstate="firing"}[20m]))
        eval_time: 20m
        exp_samples: &lasting
          - {labels: '{alertname="MuchTimeInGc", service="stopped"}', value: 1}
          - {labels: '{alertname="MuchCpuInGc", service="busy"}', value: 1}
          - {labels: '{alertname="MuchTimeStalled", service="one worker"}', value: 1}
          - {labels: '{alertname="MuchCpuInGc", service="new workers"}', value: 1}
          - {labels: '{alertname="MuchCpuInGc", service="ugc restarts"}', value: 1}
          - {labels: '{alertname="LongGcPauses", service="recurs"}', value: 1}
          - {labels: '{alertname="GcAlarm", service="throttled"}', value: 1}
      - expr: count by (alertname, service) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples: *lasting

  - name: the alert for a ugc that is down fires until it is back
    interval: 1m
    input_series:
      - {series: 'ugc_lost_hits_total{instance="gone"}', values: 0x5 stale}
      - {series: 'up{instance="gone"}', values: 1x5 0x300 1x9}
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[6h])
        eval_time: 315m
        exp_samples:
          - {labels: '{alertname="GcNotTraced", alertstate="firing", instance="gone"}', value: 296}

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
      - {series: 'ugc_memory_seconds_to_limit{service="bob''s $(shop)", instance="a:19464", end="low"}', values: 14400-60x60}
      - {series: 'ugc_memory_seconds_to_limit{service="warm-up", end="low"}', values: 900x15 stale}
      - {series: 'ugc_memory_seconds_to_limit{service="months", end="low"}', values: 1e7x60}
    promql_expr_test:
      - expr: count by (service) (count_over_time(ALERTS{alertstate="firing"}[60m]))
        eval_time: 60m
        exp_samples:
          - {labels: '{service="bob''s $(shop)"}', value: 1}
    alert_rule_test:
      - alertname: MemoryLeak
        eval_time: 60m
        exp_alerts:
          - exp_labels: {service: bob's $(shop), instance: "a:19464", end: low}
            exp_annotations:
              summary: bob's $(shop) has leaked for half an hour, and may reach its limit in 3h 0m 0s
              description: >-
                Run the command as root on the host of a:19464. In Kubernetes, give its arguments to
                `kubectl exec POD -- /ugc`, where POD is ugc's pod on that node.
              command: >-
                ugc --replay /var/lib/ugc --by service -S --brief --match='bob'\''s $(shop)'
                --since 1969-12-31T01:00:00Z --until 1970-01-01T01:01:00Z
