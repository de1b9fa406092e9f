---
# Four configurations under four loads, on a host that has not been tuned yet. The report ends with the table.
#   ansible-playbook -i hosts.yml compare.yml -e rt_allow_reboot=true
- name: The ordinary kernel
  ansible.builtin.import_playbook: quietcore.linux.verify
  vars:
    rt_verify_label: ordinary kernel
    rt_verify_gate: false
    rt_isolated_cpus: none
    rt_workload_services: []
    rt_network_interfaces: []

- name: The RT kernel
  ansible.builtin.import_playbook: quietcore.linux.site
  vars:
    rt_verify_label: RT kernel
    rt_verify_gate: false
    rt_isolated_cpus: none
    rt_isolation: affinity
    rt_workload_services: []
    rt_network_interfaces: []

- name: The thread and the IRQ on one CPU
  ansible.builtin.import_playbook: quietcore.linux.site
  vars:
    rt_verify_label: RT, pinned
    rt_verify_gate: false
    rt_isolated_cpus: none
    rt_isolation: affinity
    rt_workload_services: []
    rt_network_interfaces: []
    rt_irq_pins: [{device: eth1, cpus: 3, priority: 85}]
    rt_verify_cpus: 3

- name: That CPU isolated
  ansible.builtin.import_playbook: quietcore.linux.site
  vars:
    rt_verify_label: RT, isolated
    rt_verify_gate: false
    rt_isolated_cpus: 3
    rt_workload_services: []
    rt_network_interfaces: []
    rt_irq_pins: [{device: eth1, cpus: 3, priority: 85}]
