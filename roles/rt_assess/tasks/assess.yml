---
- name: Judge what the host is running
  quietcore.linux.assess:
  # Ansible would use ssh for the localhost of `-i localhost,`. Any connection variable in the inventory overrules this.
  connection: "{{ 'local' if inventory_hostname == 'localhost' and not __rt_assess_by_ssh else omit }}"
  vars:
    __rt_assess_by_ssh: "{{ hostvars.localhost | select('match', 'ansible_(ssh_)?(host|port|user)$') | list != [] }}"
  tags: [always]
