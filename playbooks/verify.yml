---
# Check that the tuning is live, measure, and fail over the limit.
- name: Begin
  ansible.builtin.import_playbook: plays/begin.yml
  vars:
    __rt_playbook: verify

- name: Verify hosts and hypervisors
  ansible.builtin.import_playbook: plays/run_role.yml
  vars:
    __rt_playbook: verify
    __rt_title: Verify hosts and hypervisors
    __rt_part: others
    __rt_role: rt_verify
    __rt_tasks: measure

- name: Verify guests
  ansible.builtin.import_playbook: plays/run_role.yml
  vars:
    __rt_playbook: verify
    __rt_title: Verify guests
    __rt_part: guests
    __rt_role: rt_verify
    __rt_tasks: measure

- name: End
  ansible.builtin.import_playbook: plays/end.yml
  vars:
    __rt_playbook: verify
