---
- name: Ping
  hosts: rt_hosts
  gather_facts: false
  tasks:
    - name: Ping
      ansible.builtin.ping:
