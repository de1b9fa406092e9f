---
# Measure the candidates in rt_compare against the inventory, round by round, and end on the inventory.
- name: Begin
  ansible.builtin.import_playbook: plays/begin.yml
  vars:
    __rt_playbook: compare

- name: Run the experiments
  ansible.builtin.import_playbook: plays/run_role.yml
  vars:
    __rt_playbook: compare
    __rt_title: Run the experiments
    __rt_part: all
    __rt_role: rt_plan
    __rt_tasks: compare

- name: End
  ansible.builtin.import_playbook: plays/sum_up.yml
  vars:
    __rt_playbook: compare
