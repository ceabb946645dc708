# Prometheus alert rules for ugc's metrics. docs/fleet.md says when each fires.
#
# increase() misses what a counter counted before its first scrape. So the rules that fire on a single
# event also use the counter's whole value, if ugc attached within the last five minutes.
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
      # ugc gives the time left only while memory grows as a leak does. The wait outlasts a warm-up.
      - alert: MemoryLeak
        expr: last_over_time(ugc_memory_seconds_to_limit{end="low"}[5m]) < 7 * 24 * 3600
        for: 30m
        annotations:
          summary: "{{ $labels.service }} has leaked for half an hour, and may reach its limit in {{ $value | humanizeDuration }}: run ugc -S --brief -d 120 --match {{ $labels.service }} on {{ $labels.instance }}"
      - alert: OomKilled
        expr: |
          sum by (instance, pod_namespace, service, pid, comm) (
            increase(ugc_oom_kills_total[5m]) > 0
            or last_over_time(ugc_oom_kills_total[5m]) > 0
              and time() - last_over_time(ugc_process_attach_time_seconds[5m]) < 300
          )
        annotations:
          summary: "The kernel has killed {{ $labels.service }} for want of memory"
      - alert: HeapExhausted
        expr: |
          sum by (instance, pod_namespace, service, pid, comm) (
            increase(ugc_heap_exhaustions_total[5m]) > 0
            or last_over_time(ugc_heap_exhaustions_total[5m]) > 0
              and time() - last_over_time(ugc_process_attach_time_seconds[5m]) < 300
          )
        annotations:
          summary: "The runtime of {{ $labels.service }} has run out of memory"
      - alert: GcHitsLost
        expr: increase(ugc_lost_hits_total[10m]) > 0
        annotations:
          summary: "ugc on {{ $labels.instance }} is missing collections"
      - alert: GcNotTraced
        expr: up == 0 and on (instance, job) last_over_time(ugc_lost_hits_total[1h])
        for: 5m
        annotations:
          summary: "ugc on {{ $labels.instance }} no longer answers, so no pause there is seen"
