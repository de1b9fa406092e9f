---
# README.md lists each setting, and the planner that decides it.
- name: Install the PREEMPT_RT kernel and make it the default
  quietcore.linux.tune:
    roles: [rt_kernel]
  tags: [always, "{{ ['rt_kernel'] | difference(ansible_skip_tags) }}"]

- name: Show the result, and set rt_result
  ansible.builtin.import_role:
    name: quietcore.linux.rt_plan
    tasks_from: report
    rolespec_validate: false
