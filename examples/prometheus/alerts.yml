---
# For the files that rt_prometheus_dir gets. Check a change with: promtool test rules alerts_test.yml
groups:
  - name: quietcore
    rules:
      - alert: RealTimeCheckFailed
        expr: quietcore_passed == 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.playbook }} failed on {{ $labels.instance }}"
      # A run that is killed, or cannot reach the host, leaves the last verdict standing.
      - alert: RealTimeCheckStale
        expr: time() - max by (instance) (quietcore_last_run_timestamp_seconds) > 26 * 3600
        labels: {severity: warning}
        annotations:
          summary: "No playbook has checked {{ $labels.instance }} for over a day"
      - alert: RealTimeRebootPending
        expr: max by (instance) (quietcore_reboot_pending) == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} needs a reboot to be tuned"
