---
all:
  vars:
    ansible_python_interpreter: /usr/bin/python3
    rt_max_latency_us: 20000000
    rt_verify_duration: 3s
    rt_verify_interval_us: 10000
rt_hypervisors:
  hosts:
    server:
      rt_isolated_cpus: 1-2
      rt_domains:
        - name: erp
          host: server-guest
          cpus: 2
          realtime_vcpus: [0]
          # Polling would take one of the lab's two cores.
          dedicated_cpus: false
rt_guests:
  hosts:
    server-guest:
      rt_isolated_cpus: none
