---
rt_hosts:
  hosts:
    trial:
    trial-uefi:
    trial-secure:
  vars:
    ansible_python_interpreter: /usr/bin/python3
    rt_isolated_cpus: 1
