---
# Check that the tuning is live, measure, and fail over the limit.
- name: Begin
  ansible.builtin.import_playbook: plays/begin.yml
  vars:
    __rt_playbook: verify

- name: Verify
  ansible.builtin.import_playbook: plays/verify.yml
  vars:
    __rt_playbook: verify

- name: End
  ansible.builtin.import_playbook: plays/end.yml
  vars:
    __rt_playbook: verify
