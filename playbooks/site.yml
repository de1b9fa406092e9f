---
# Tune, then verify.
- name: Begin
  ansible.builtin.import_playbook: plays/begin.yml
  vars:
    __rt_playbook: site

- name: Tune
  ansible.builtin.import_playbook: plays/tune.yml
  vars:
    __rt_playbook: site

- name: Verify
  ansible.builtin.import_playbook: plays/verify.yml
  vars:
    __rt_playbook: site

- name: End
  ansible.builtin.import_playbook: plays/end.yml
  vars:
    __rt_playbook: site
