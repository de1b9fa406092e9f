---
# Hosts work side by side, so a hypervisor learns what the others hold only once their first task has ended.
- name: Set up libvirt and KVM, now that the guests of the other hypervisors are known
  quietcore.linux.tune:
    roles: [rt_domain]
    machine: hypervisor
  register: __rt_domain_checked
  tags: [always]
