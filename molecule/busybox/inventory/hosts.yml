---
rt_hosts:
  hosts:
    busybox:
      ansible_python_interpreter: /usr/bin/python3
      rt_isolated_cpus: 1
      rt_max_latency_us: 20000000
      rt_sysctl: {kernel.hung_task_timeout_secs: 600}
      rt_irq_pins:
        - {device: eth0, queue: 0, cpus: 1, priority: 70}
        - {name: "rtc*", cpus: 1}
