---
rt_hosts:
  hosts:
    upgrade:
      ansible_python_interpreter: /usr/bin/python3
      rt_isolated_cpus: 2-3
      rt_max_latency_us: 5000000
      rt_verify_duration: 3s
      rt_verify_interval_us: 1000
      rt_sysctl: {vm.swappiness: 10}
      rt_irq_pins:
        - {name: virtio1-input.0, cpus: 1, priority: 60}
