---
# README.md lists each setting, and the planner that decides it.
- name: Give a guest its hypervisor's time
  quietcore.linux.tune:
    roles: [rt_clock]
  tags: [always, "{{ ['rt_clock'] | difference(ansible_skip_tags) }}"]

- name: Show the result, and set rt_result
  ansible.builtin.import_role:
    name: quietcore.linux.rt_plan
    tasks_from: report
    rolespec_validate: false
