---
# The machine of `make demo`. Its clock counts instructions, so this limit says nothing about hardware.
rt_hosts:
  hosts:
    demo:
      ansible_python_interpreter: /usr/bin/python3
      rt_isolated_cpus: "1"
      rt_max_latency_us: 150
      rt_verify_scenarios: [cpu, memory, disk, hackbench]
      rt_verify_duration: 1s
