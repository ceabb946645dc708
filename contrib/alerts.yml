# Prometheus alert rules for ugc's metrics. docs/fleet.md says when each fires.
#
# increase() misses what a counter counted before its first scrape. So the rules that fire on a single
# pause or stall also use the counter's whole value, if ugc attached within the last five minutes.
groups:
  - name: ugc
    rules:
      - alert: LongGcPauses
        expr: |
          sum by (instance, pod_namespace, service, pid, comm, over) (
            increase(ugc_gc_long_pauses_total{over="1"}[5m]) > 0
            or last_over_time(ugc_gc_long_pauses_total{over="1"}[5m]) > 0
              and ignoring (over) time() - last_over_time(ugc_process_attach_time_seconds[5m]) < 300
          )
        annotations:
          summary: "{{ $labels.service }} stood still for over a second: run ugc --why -M 100 --match {{ $labels.service }} on {{ $labels.instance }}"
      - alert: LongGcPauses
        expr: histogram_quantile(0.99, sum by (instance, pod_namespace, service, pid, comm, le) (rate(ugc_gc_pause_seconds_bucket[5m]))) > 0.25
        for: 5m
        labels:
          quantile: "0.99"
        annotations:
          summary: "{{ $labels.service }} pauses for over 250 ms: run ugc --why -M 250 --match {{ $labels.service }} on {{ $labels.instance }}"
      - alert: GcPauseOngoing
        expr: max by (instance, pod_namespace, service, pid, comm) (ugc_gc_current_pause_seconds) > 1
        annotations:
          summary: "{{ $labels.service }} has been in a pause for {{ $value | humanizeDuration }}, and still is"
      - alert: MuchTimeInGc
        expr: sum by (instance, pod_namespace, service, pid, comm) (rate(ugc_gc_stopped_seconds_total[5m])) > 0.1
        for: 10m
        annotations:
          summary: "{{ $labels.service }} stands still for over 10% of its time"
      - alert: GcThreadsStalled
        expr: |
          sum by (instance, pod_namespace, service, pid, comm, over) (
            increase(ugc_gc_long_thread_stalls_total{over="1"}[5m]) > 0
            or last_over_time(ugc_gc_long_thread_stalls_total{over="1"}[5m]) > 0
              and ignoring (over) time() - last_over_time(ugc_process_attach_time_seconds[5m]) < 300
          )
        annotations:
          summary: "A thread of {{ $labels.service }} waited over a second for the collector: run ugc -M 100 --match {{ $labels.service }} on {{ $labels.instance }}"
      - alert: MuchTimeStalled
        expr: sum by (instance, pod_namespace, service, pid, comm) (rate(ugc_gc_thread_stalled_seconds_total[5m])) > 0.25
        for: 5m
        annotations:
          summary: "The threads of {{ $labels.service }} together lose over 250 ms a second to the collector"
      # A leak keeps raising the minimum of memory use. A single step up satisfies each rule only
      # for the length of its `offset`, which is shorter than its `for`, so it fires no alert.
      - record: ugc:memory_bytes
        expr: ugc_heap_after_gc_bytes or ugc_resident_bytes
      - record: ugc:memory_bytes:min5m
        expr: min_over_time(ugc:memory_bytes[5m])
      - alert: MemoryLeak
        expr: ugc:memory_bytes:min5m > 1.05 * ugc:memory_bytes:min5m offset 10m + 8 * 2 ^ 20
        for: 30m
        labels:
          pace: fast
        annotations:
          summary: "The memory that {{ $labels.service }} keeps has grown for half an hour, to {{ $value | humanize1024 }}B"
      - alert: MemoryLeak
        expr: min_over_time(ugc:memory_bytes[60m]) > 1.05 * min_over_time(ugc:memory_bytes[60m] offset 120m) + 8 * 2 ^ 20
        for: 360m
        labels:
          pace: slow
        annotations:
          summary: "The memory that {{ $labels.service }} keeps has grown for six hours, to {{ $value | humanize1024 }}B"
      - alert: GcHitsLost
        expr: increase(ugc_lost_hits_total[10m]) > 0
        annotations:
          summary: "ugc on {{ $labels.instance }} is missing collections"
      - alert: GcNotTraced
        expr: up == 0 and on (instance, job) last_over_time(ugc_lost_hits_total[1h])
        for: 5m
        annotations:
          summary: "ugc on {{ $labels.instance }} no longer answers, so no pause there is seen"
