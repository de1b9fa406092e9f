---
# Put back what was found. Needs -e rt_revert_confirm=true.
- name: Begin
  ansible.builtin.import_playbook: plays/begin.yml
  vars:
    __rt_playbook: revert

# Guests go first, while their hypervisors still run them as they expect.
- name: Revert guests
  ansible.builtin.import_playbook: plays/run_role.yml
  vars:
    __rt_playbook: revert
    __rt_title: Revert guests
    __rt_part: guests
    __rt_role: rt_host
    __rt_tasks: revert

- name: Revert hosts and hypervisors
  ansible.builtin.import_playbook: plays/run_role.yml
  vars:
    __rt_playbook: revert
    __rt_title: Revert hosts and hypervisors
    __rt_part: others
    __rt_role: rt_host
    __rt_tasks: revert

- name: End
  ansible.builtin.import_playbook: plays/end.yml
  vars:
    __rt_playbook: revert
