---
- name: Show what was found and done
  quietcore.linux.report:
  register: __rt_plan_report
  tags: [always]

# Unlike a registered variable, this is not overwritten where a later role is skipped.
- name: Set rt_result
  ansible.builtin.set_fact:
    rt_result: "{{ __rt_plan_report.result }}"  # noqa: var-naming[no-role-prefix]
  when: __rt_plan_report.result is defined
  tags: [always]
