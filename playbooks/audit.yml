---
# Compare every setting with the plan, and fail on drift. Writes nothing on hosts.
- name: Begin
  ansible.builtin.import_playbook: plays/begin.yml
  vars:
    __rt_playbook: audit

- name: Audit
  ansible.builtin.import_playbook: plays/audit.yml
  vars:
    __rt_playbook: audit

- name: End
  ansible.builtin.import_playbook: plays/end.yml
  vars:
    __rt_playbook: audit
