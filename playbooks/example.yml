---
# Assess and plan the capture of an invented server, and write report.html. Needs no inventory, and makes no connection.
- name: Add the example
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Add the captured server to the inventory
      ansible.builtin.add_host:
        name: example-server
        rt_sysroot: "{{ playbook_dir }}/files/example-server.tar.gz"
        rt_isolated_cpus: 2-7,10-15,18-23,26-31
      changed_when: false
      tags: [always]

- name: Assess the example
  ansible.builtin.import_playbook: assess.yml
  vars:
    rt_target: example-server

- name: Plan the example
  ansible.builtin.import_playbook: plan.yml
  vars:
    rt_target: example-server
