---
# README.md lists each setting, and the planner that decides it.
- name: Switch off swap and page merging
  quietcore.linux.tune:
    roles: [rt_memory]
  tags: [always, "{{ ['rt_memory'] | difference(ansible_skip_tags) }}"]

- name: Show the result, and set rt_result
  ansible.builtin.import_role:
    name: quietcore.linux.rt_plan
    tasks_from: report
    rolespec_validate: false
