# Prometheus alert rules for ugc's metrics. docs/fleet.md says when each fires.
#
# Each `command` shows the time that made its rule fire, from the history that ugc.service and
# daemonset.yml keep. A process chooses its service's name, so that is quoted for the shell.
groups:
  - name: ugc
    rules:
      # Single events. increase() misses what a counter counted before its first scrape. So these
      # also use the counter's whole value, if ugc attached within the last five minutes.
      - alert: LongGcPauses
        expr: |
          increase(ugc_gc_long_pauses_total{over="1"}[5m]) > 0
          or last_over_time(ugc_gc_long_pauses_total{over="1"}[5m]) > 0
            and ignoring (over) time() - last_over_time(ugc_process_attach_time_seconds[5m]) < 300
        annotations:
          summary: "{{ $labels.service }} stood still for over a second"
          description: &where >-
            Run the command as root on the host of {{ $labels.instance }}. In Kubernetes, give its
            arguments to `kubectl exec POD -- /ugc`, where POD is ugc's pod on that node.
          command: &long_stops >-
            ugc --replay /var/lib/ugc --by service -s --brief --why -M 1s -m --timestamp
            --match='{{ $labels.service | reReplaceAll "'" "'\\''" }}'
            --since {{ (query "time() - 360" | first | value | toTime).Format "2006-01-02T15:04:05Z" }}
            --until {{ (query "time() + 60" | first | value | toTime).Format "2006-01-02T15:04:05Z" }}
      - alert: GcPauseOngoing
        expr: ugc_gc_current_pause_seconds > 1
        annotations:
          summary: "{{ $labels.service }} has been in a pause for {{ $value | humanizeDuration }}, and still is"
          description: *where
          command: *long_stops
      - alert: GcThreadsStalled
        expr: |
          increase(ugc_gc_long_thread_stalls_total{over="1"}[5m]) > 0
          or last_over_time(ugc_gc_long_thread_stalls_total{over="1"}[5m]) > 0
            and ignoring (over) time() - last_over_time(ugc_process_attach_time_seconds[5m]) < 300
        annotations:
          summary: "A thread of {{ $labels.service }} waited over a second for the collector"
          description: *where
          command: *long_stops
      - alert: OomKilled
        expr: |
          increase(ugc_oom_kills_total[5m]) > 0
          or last_over_time(ugc_oom_kills_total[5m]) > 0
            and time() - last_over_time(ugc_process_attach_time_seconds[5m]) < 300
        annotations:
          summary: "The kernel has killed {{ $labels.service }} for want of memory"
          description: *where
          command: &last_hour >-
            ugc --replay /var/lib/ugc --by service -S --brief
            --match='{{ $labels.service | reReplaceAll "'" "'\\''" }}'
            --since {{ (query "time() - 3600" | first | value | toTime).Format "2006-01-02T15:04:05Z" }}
            --until {{ (query "time() + 60" | first | value | toTime).Format "2006-01-02T15:04:05Z" }}
      - alert: HeapExhausted
        expr: |
          increase(ugc_heap_exhaustions_total[5m]) > 0
          or last_over_time(ugc_heap_exhaustions_total[5m]) > 0
            and time() - last_over_time(ugc_process_attach_time_seconds[5m]) < 300
        annotations:
          summary: "The runtime of {{ $labels.service }} has run out of memory"
          description: *where
          command: *last_hour

      # ugc's own findings, once they last. Neither a new worker nor a restart of ugc begins the wait
      # anew. Those of the first three rules must hold all the time, and the others keep coming back.
      - alert: MuchTimeInGc
        expr: max without (pid, comm) (last_over_time(ugc_alarm{name="much-time-stopped"}[2m])) == 1
        for: 10m
        annotations:
          summary: "A process of {{ $labels.service }} stands still for over 10% of its time"
          description: *where
          command: &last_minutes >-
            ugc --replay /var/lib/ugc --by service -S --brief
            --match='{{ $labels.service | reReplaceAll "'" "'\\''" }}'
            --since {{ (query "time() - 600" | first | value | toTime).Format "2006-01-02T15:04:05Z" }}
            --until {{ (query "time() + 60" | first | value | toTime).Format "2006-01-02T15:04:05Z" }}
      - alert: MuchCpuInGc
        expr: max without (pid, comm) (last_over_time(ugc_alarm{name="much-cpu"}[2m])) == 1
        for: 10m
        annotations:
          summary: "The collector of {{ $labels.service }} uses over 10% of its process's CPU time"
          description: *where
          command: *last_minutes
      - alert: MuchTimeStalled
        expr: max without (pid, comm) (last_over_time(ugc_alarm{name="memory-stalls"}[2m])) == 1
        for: 5m
        annotations:
          summary: "The threads of {{ $labels.service }} stall for memory, because the collector cannot keep up"
          description: *where
          command: *last_minutes
      - alert: LongGcPauses
        expr: max without (pid, comm) (max_over_time(ugc_alarm{name="long-pause"}[2m])) == 1
        for: 5m
        labels: {name: long-pause}
        annotations:
          summary: "{{ $labels.service }} keeps having long pauses"
          description: *where
          command: *last_minutes
      # Left out are the findings of the other rules, and those that come only beside one of them.
      - alert: GcAlarm
        expr: |
          max without (pid, comm) (max_over_time(ugc_alarm{
            name!~"much-time-stopped|much-cpu|memory-stalls|long-pause|oom-killed|heap-exhausted|.*-growth",
            name!~"heap-full|frees-nothing|promotion"
          }[2m])) == 1
        for: 10m
        annotations:
          summary: "{{ $labels.service }} keeps losing time in garbage collection: {{ $labels.name }}"
          description: *where
          command: *last_minutes
      # ugc gives the time left only while memory grows as a leak does. The wait outlasts a warm-up.
      - alert: MemoryLeak
        expr: last_over_time(ugc_memory_seconds_to_limit{end="low"}[5m]) < 7 * 24 * 3600
        for: 30m
        annotations:
          summary: "{{ $labels.service }} has leaked for half an hour, and may reach its limit in {{ $value | humanizeDuration }}"
          description: *where
          command: >-
            ugc --replay /var/lib/ugc --by service -S --brief
            --match='{{ $labels.service | reReplaceAll "'" "'\\''" }}'
            --since {{ (query "time() - 86400" | first | value | toTime).Format "2006-01-02T15:04:05Z" }}
            --until {{ (query "time() + 60" | first | value | toTime).Format "2006-01-02T15:04:05Z" }}

      # ugc itself.
      - alert: GcHitsLost
        expr: increase(ugc_lost_hits_total[10m]) > 0 or max by (instance, job) (ugc_gap{cause="shortfall"})
        annotations:
          summary: "ugc on {{ $labels.instance }} is missing collections"
          description: *where
          command: >-
            ugc --replay /var/lib/ugc --by service -S --brief
            --since {{ (query "time() - 660" | first | value | toTime).Format "2006-01-02T15:04:05Z" }}
            --until {{ (query "time() + 60" | first | value | toTime).Format "2006-01-02T15:04:05Z" }}
      # A target is ugc's if it has had ugc's metrics lately, or this alert.
      - alert: GcNotTraced
        expr: |
          up == 0 and on (instance, job) (
            last_over_time(ugc_lost_hits_total[1h]) or last_over_time(ALERTS{alertname="GcNotTraced"}[1h])
          )
        for: 5m
        annotations:
          summary: "ugc on {{ $labels.instance }} no longer answers, so no pause there is seen"
          description: >-
            Run the command as root on the host of {{ $labels.instance }}. In Kubernetes, run
            `kubectl logs --previous POD`, where POD is ugc's pod on that node.
          command: >-
            journalctl --unit ugc --lines 50
            --until @{{ query "time()" | first | value | printf "%.0f" }}
