# For rule_files in prometheus.yml. The first rule expects the scrape job to be called wattshed.
groups:
  - name: wattshed
    rules:
      - alert: WattshedDaemonDown
        expr: up{job="wattshed"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "wattshedd on {{ $labels.instance }} does not answer"
          description: Restart it, or run wattshedd --restore. Until then GPUs may stay slowed.

      - alert: WattshedGpuUnrestored
        expr: wattshed_gpu_unrestored == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "GPU {{ $labels.gpu }} on {{ $labels.instance }} may still be slowed"
          description: A lease has ended and could not be undone. wattshed status says why.

      - alert: WattshedGpuUnhealthy
        expr: wattshed_gpu_healthy == 0 unless wattshed_gpu_unrestored == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "GPU {{ $labels.gpu }} on {{ $labels.instance }} is lost, hung, unreadable or cannot be capped"
          description: wattshed status says which.

      - alert: WattshedSiteUnreachable
        expr: wattshed_site_connected == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "wattshedd on {{ $labels.instance }} is cut off from site {{ $labels.site }}"
          description: Its log says why. With a safe share, its GPUs keep to their fallbacks.

      - alert: WattshedNoGrant
        expr: max by (instance) (wattshed_gpu_grant_live) == 0 and on (instance) wattshed_site_connected == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "No coordinator grants power to {{ $labels.instance }}"
          description: Its GPUs keep to their fallbacks. See whether wattshed fleet status lists it.

      - alert: WattshedJournalFailing
        expr: sum by (instance) (increase(wattshed_journal_failures_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "wattshedd on {{ $labels.instance }} cannot write its journal"
          description: It changes no GPU until it can. See whether /run is full.

      - alert: WattshedGpuThrottled
        expr: avg_over_time(wattshed_gpu_throttled{reason=~"heat|power_brake"}[10m]) > 0.5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "GPU {{ $labels.gpu }} on {{ $labels.instance }} is held back by {{ $labels.reason }}"
          description: Check its cooling and its power supply.

      - alert: WattshedClientsOverLimit
        expr: sum by (instance) (rate(wattshed_clients_refused_total{reason!="not_allowed"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "wattshedd on {{ $labels.instance }} keeps turning clients away"
          description: A user is over the limit on connections or calls.
