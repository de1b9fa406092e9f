---
- name: Move the pods off this node
  ansible.builtin.command:
    argv: [kubectl, drain, --ignore-daemonsets, --timeout=10m, --, "{{ inventory_hostname }}"]
  delegate_to: localhost
  become: false
  changed_when: true
