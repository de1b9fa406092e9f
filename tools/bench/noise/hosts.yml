---
rt_hypervisors:
  hosts:
    noise:
      ansible_python_interpreter: /usr/bin/python3
      rt_isolated_cpus: 2-4
      rt_workload_services:
        - {name: poller, cpus: 2, priority: 1, polling: true}
        - {name: periodic, cpus: 3, priority: 80}
      rt_domains:
        - {name: busy, cpus: 4, realtime_vcpus: [0]}
