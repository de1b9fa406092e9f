---
# Save each machine as one archive, for rt_sysroot. Needs only a shell on hosts, and writes nothing there.
- name: Begin
  ansible.builtin.import_playbook: plays/begin.yml
  vars:
    __rt_playbook: capture

- name: Capture all machines
  ansible.builtin.import_playbook: plays/run_role.yml
  vars:
    __rt_playbook: capture
    __rt_title: Capture all machines
    __rt_part: all
    __rt_role: rt_plan
    __rt_tasks: capture

- name: End
  ansible.builtin.import_playbook: plays/end.yml
  vars:
    __rt_playbook: capture
