---
rt_hosts:
  hosts:
    control-loop-test:
      ansible_connection: containers.podman.podman
      ansible_python_interpreter: /usr/bin/python3
      # Production's variables, for production's machine.
      rt_isolated_cpus: auto
      rt_max_latency_us: 40
      rt_sysroot: "{{ playbook_dir }}/machine.tar.gz"
