---
- name: Plan
  ansible.builtin.import_tasks: plan.yml

- name: Show the result, and set rt_result
  ansible.builtin.import_tasks: report.yml
