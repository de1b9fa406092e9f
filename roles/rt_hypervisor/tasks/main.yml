---
- name: Tune the hypervisor
  ansible.builtin.import_role:
    name: quietcore.linux.rt_host
    tasks_from: tune
    rolespec_validate: false
  vars:
    __rt_host_machine: hypervisor

- name: Show the result, and set rt_result
  ansible.builtin.import_role:
    name: quietcore.linux.rt_plan
    tasks_from: report
    rolespec_validate: false
