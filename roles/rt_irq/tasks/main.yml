---
# README.md lists each setting, and the planner that decides it.
- name: Keep interrupts off the isolated CPUs
  quietcore.linux.tune:
    roles: [rt_irq]
  tags: [always, "{{ ['rt_irq'] | difference(ansible_skip_tags) }}"]

- name: Show the result, and set rt_result
  ansible.builtin.import_role:
    name: quietcore.linux.rt_plan
    tasks_from: report
    rolespec_validate: false
