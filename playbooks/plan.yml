---
# Show what tune would change, and why. Writes nothing on hosts.
- name: Begin
  ansible.builtin.import_playbook: plays/begin.yml
  vars:
    __rt_playbook: plan

- name: Plan
  ansible.builtin.import_playbook: plays/plan.yml
  vars:
    __rt_playbook: plan

- name: End
  ansible.builtin.import_playbook: plays/end.yml
  vars:
    __rt_playbook: plan
