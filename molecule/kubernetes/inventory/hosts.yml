---
rt_hosts:
  hosts:
    kubernetes:
      ansible_python_interpreter: /usr/bin/python3
      rt_isolated_cpus: 2-4
      rt_max_latency_us: 5000000
      rt_verify_duration: 4s
      rt_verify_interval_us: 1999
      rt_reboot_drain_tasks: "{{ inventory_dir }}/../tasks/drain.yml"
      rt_reboot_undrain_tasks: "{{ inventory_dir }}/../tasks/undrain.yml"
