---
- name: Assess
  ansible.builtin.import_tasks: assess.yml

- name: Show the result, and set rt_result
  ansible.builtin.import_role:
    name: quietcore.linux.rt_plan
    tasks_from: report
    rolespec_validate: false
