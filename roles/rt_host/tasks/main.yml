---
- name: Tune the host
  ansible.builtin.import_tasks: tune.yml
  vars:
    __rt_host_machine: host

- name: Show the result, and set rt_result
  ansible.builtin.import_role:
    name: quietcore.linux.rt_plan
    tasks_from: report
    rolespec_validate: false
