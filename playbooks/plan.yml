---
# Show what tune would change, and why. Writes nothing on hosts.
- name: Begin
  ansible.builtin.import_playbook: plays/begin.yml
  vars:
    __rt_playbook: plan

- name: Plan hosts and hypervisors
  ansible.builtin.import_playbook: plays/run_role.yml
  vars:
    __rt_playbook: plan
    __rt_title: Plan hosts and hypervisors
    __rt_part: others
    __rt_role: rt_plan
    __rt_tasks: plan

- name: Plan guests
  ansible.builtin.import_playbook: plays/run_role.yml
  vars:
    __rt_playbook: plan
    __rt_title: Plan guests
    __rt_part: guests
    __rt_role: rt_plan
    __rt_tasks: plan

- name: End
  ansible.builtin.import_playbook: plays/sum_up.yml
  vars:
    __rt_playbook: plan
