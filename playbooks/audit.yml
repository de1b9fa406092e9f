---
# Compare every setting with the plan, and fail on drift. Writes nothing on hosts.
- name: Begin
  ansible.builtin.import_playbook: plays/begin.yml
  vars:
    __rt_playbook: audit

- name: Audit all machines
  ansible.builtin.import_playbook: plays/run_role.yml
  vars:
    __rt_playbook: audit
    __rt_title: Audit all machines
    __rt_part: all
    __rt_role: rt_plan
    __rt_tasks: audit

- name: End
  ansible.builtin.import_playbook: plays/end.yml
  vars:
    __rt_playbook: audit
