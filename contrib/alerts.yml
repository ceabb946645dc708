groups:
  - name: ugc
    rules:
      - alert: LongGcPauses
        expr: histogram_quantile(0.99, sum by (instance, pid, comm, le) (rate(ugc_gc_pause_seconds_bucket[5m]))) > 0.25
        for: 5m
        annotations:
          summary: "{{ $labels.comm }} ({{ $labels.pid }}) pauses for over 250 ms: run ugc --why -M 250 {{ $labels.pid }}"
      - alert: MuchTimeInGc
        expr: sum by (instance, pid, comm) (rate(ugc_gc_pause_seconds_sum[5m])) > 0.1
        for: 10m
        annotations:
          summary: "{{ $labels.comm }} ({{ $labels.pid }}) is paused for over 10% of its time"
      - alert: GcHitsLost
        expr: increase(ugc_lost_hits_total[10m]) > 0
        annotations:
          summary: "ugc on {{ $labels.instance }} is missing collections"
