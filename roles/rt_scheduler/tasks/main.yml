---
# README.md lists each setting, and the planner that decides it.
- name: Keep the scheduler and kernel threads out of the way
  quietcore.linux.tune:
    roles: [rt_scheduler]
  tags: [always, "{{ ['rt_scheduler'] | difference(ansible_skip_tags) }}"]

- name: Show the result, and set rt_result
  ansible.builtin.import_role:
    name: quietcore.linux.rt_plan
    tasks_from: report
    rolespec_validate: false
