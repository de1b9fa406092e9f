---
- name: Tune with the entry role
  hosts: qc-host
  gather_facts: false
  roles:
    - quietcore.linux.rt_host
    - quietcore.linux.rt_verify

- name: Tune with one role after another
  hosts: qc-roles
  gather_facts: false
  roles:
    - quietcore.linux.rt_plan
    - quietcore.linux.rt_kernel
    - role: quietcore.linux.rt_boot
      rt_boot_remove_args: quiet
    - quietcore.linux.rt_reboot
    - role: quietcore.linux.rt_power
      rt_power_turbo: false
    - quietcore.linux.rt_scheduler
    - role: quietcore.linux.rt_irq
      rt_irq_banned_cpus: 1
    - quietcore.linux.rt_network
    - quietcore.linux.rt_clock
    - quietcore.linux.rt_kubelet
    - role: quietcore.linux.rt_workload
      rt_workload_services:
        - {name: prometheus, cpus: 6, priority: 80, memlock: 64M}
    - role: quietcore.linux.rt_memory
      rt_memory_overcommit: always

- name: Tune with one role alone
  hosts: alone
  gather_facts: false
  tasks:
    - name: Run the host's role
      ansible.builtin.include_role:
        name: quietcore.linux.{{ role_to_run }}

- name: Tune a hypervisor
  hosts: qc-kvm
  gather_facts: false
  roles:
    - quietcore.linux.rt_hypervisor

- name: Tune a container as a user's test does
  hosts: qc-plain
  gather_facts: false
  roles:
    - quietcore.linux.rt_guest
    - quietcore.linux.rt_verify
