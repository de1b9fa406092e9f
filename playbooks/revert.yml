---
# Put back what was found. Needs -e rt_revert_confirm=true.
- name: Begin
  ansible.builtin.import_playbook: plays/begin.yml
  vars:
    __rt_playbook: revert

- name: Revert
  ansible.builtin.import_playbook: plays/revert.yml
  vars:
    __rt_playbook: revert

- name: End
  ansible.builtin.import_playbook: plays/end.yml
  vars:
    __rt_playbook: revert
