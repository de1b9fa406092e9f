---
# README.md lists each setting, and the planner that decides it.
- name: Give real-time services their CPUs and priorities
  quietcore.linux.tune:
    roles: [rt_workload]
  tags: [always, "{{ ['rt_workload'] | difference(ansible_skip_tags) }}"]

- name: Show the result, and set rt_result
  ansible.builtin.import_role:
    name: quietcore.linux.rt_plan
    tasks_from: report
    rolespec_validate: false
