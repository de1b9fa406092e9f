---
# Apply the tuning, and reboot once if that is needed and allowed. Never measures.
- name: Begin
  ansible.builtin.import_playbook: plays/begin.yml
  vars:
    __rt_playbook: tune

- name: Tune
  ansible.builtin.import_playbook: plays/tune.yml
  vars:
    __rt_playbook: tune

- name: End
  ansible.builtin.import_playbook: plays/end.yml
  vars:
    __rt_playbook: tune
