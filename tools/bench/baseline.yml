---
- name: Tune with a role of built-in modules
  hosts: rt_hosts
  gather_facts: false
  roles:
    - classic
