---
# Apply the tuning, and reboot once if that is needed and allowed. Never measures.
- name: Begin
  ansible.builtin.import_playbook: plays/begin.yml
  vars:
    __rt_playbook: tune

- name: Tune hosts and hypervisors
  ansible.builtin.import_playbook: plays/run_role.yml
  vars:
    __rt_playbook: tune
    __rt_title: Tune hosts and hypervisors
    __rt_part: others
    __rt_role: rt_host
    __rt_tasks: tune

- name: Tune guests
  ansible.builtin.import_playbook: plays/run_role.yml
  vars:
    __rt_playbook: tune
    __rt_title: Tune guests
    __rt_part: guests
    __rt_role: rt_host
    __rt_tasks: tune

- name: End
  ansible.builtin.import_playbook: plays/end.yml
  vars:
    __rt_playbook: tune
