---
rt_hosts:
  hosts:
    compare:
      ansible_python_interpreter: /usr/bin/python3
      rt_isolated_cpus: "1"
      rt_allow_reboot: true
      # A trial's deadline would pass at once: a counted clock races while its machine is idle.
      rt_boot_trial: false
      rt_verify_duration: 1s
      # Both vCPUs advance the one clock. Without a steady load, a run's mean would tell how busy CPU 0 chanced to be.
      rt_verify_scenarios: [cpu]
      rt_compare:
        ticks: {rt_boot_nohz_full: false}
        unrelated: {rt_sysctl: {fs.lease-break-time: 44}}
      rt_compare_metric: mean
      # Its order takes the fewest reboots.
      rt_compare_seed: 15
