---
- name: Ask the host whether it needs a reboot
  quietcore.linux._rollout:
    step: pending
  register: __rt_reboot_state
  tags: [always, "{{ ['rt_reboot'] | difference(ansible_skip_tags) }}"]

- name: Reboot the hosts that are due
  ansible.builtin.include_tasks: rollout.yml
  when: __rt_reboot_state.reboot is defined
  tags: [always]

- name: Show the result, and set rt_result
  ansible.builtin.import_role:
    name: quietcore.linux.rt_plan
    tasks_from: report
    rolespec_validate: false
