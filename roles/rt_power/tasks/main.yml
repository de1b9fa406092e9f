---
# README.md lists each setting, and the planner that decides it.
- name: Stop power saving from adding latency
  quietcore.linux.tune:
    roles: [rt_power]
  tags: [always, "{{ ['rt_power'] | difference(ansible_skip_tags) }}"]

- name: Show the result, and set rt_result
  ansible.builtin.import_role:
    name: quietcore.linux.rt_plan
    tasks_from: report
    rolespec_validate: false
