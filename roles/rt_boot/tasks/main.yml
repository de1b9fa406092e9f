---
# README.md lists each setting, and the planner that decides it.
- name: Set the kernel boot arguments
  quietcore.linux.tune:
    roles: [rt_boot]
  tags: [always, "{{ ['rt_boot'] | difference(ansible_skip_tags) }}"]

- name: Show the result, and set rt_result
  ansible.builtin.import_role:
    name: quietcore.linux.rt_plan
    tasks_from: report
    rolespec_validate: false
