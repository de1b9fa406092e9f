---
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'quietcore_passed{instance="plc1",playbook="audit"}', values: 0x1700}
      - {series: 'quietcore_passed{instance="plc2",playbook="audit"}', values: 1x1700}
      - {series: 'quietcore_reboot_pending{instance="plc1",playbook="audit"}', values: 1x1700}
      - {series: 'quietcore_reboot_pending{instance="plc2",playbook="audit"}', values: 0x1700}
      - {series: 'quietcore_last_run_timestamp_seconds{instance="plc1",playbook="audit"}', values: 0x1700}
      - {series: 'quietcore_last_run_timestamp_seconds{instance="plc2",playbook="tune"}', values: 0x1700}
      - {series: 'quietcore_last_run_timestamp_seconds{instance="plc2",playbook="audit"}', values: 0+60x1700}
    alert_rule_test:
      - alertname: RealTimeCheckFailed
        eval_time: 5m
        exp_alerts:
          - exp_labels: {instance: plc1, playbook: audit, severity: critical}
            exp_annotations: {summary: audit failed on plc1}
      - {alertname: RealTimeCheckStale, eval_time: 25h}
      - alertname: RealTimeCheckStale
        eval_time: 27h
        exp_alerts:
          - exp_labels: {instance: plc1, severity: warning}
            exp_annotations: {summary: No playbook has checked plc1 for over a day}
      - {alertname: RealTimeRebootPending, eval_time: 30m}
      - alertname: RealTimeRebootPending
        eval_time: 2h
        exp_alerts:
          - exp_labels: {instance: plc1, severity: warning}
            exp_annotations: {summary: plc1 needs a reboot to be tuned}
