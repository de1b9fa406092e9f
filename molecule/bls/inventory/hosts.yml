---
rt_hosts:
  hosts:
    bls:
  vars:
    ansible_python_interpreter: /usr/bin/python3
    rt_isolated_cpus: 1
