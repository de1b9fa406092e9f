---
# Tune, then verify.
- name: Begin
  ansible.builtin.import_playbook: plays/begin.yml
  vars:
    __rt_playbook: site

- name: Tune hosts and hypervisors
  ansible.builtin.import_playbook: plays/run_role.yml
  vars:
    __rt_playbook: site
    __rt_title: Tune hosts and hypervisors
    __rt_part: others
    __rt_role: rt_host
    __rt_tasks: tune

- name: Tune guests
  ansible.builtin.import_playbook: plays/run_role.yml
  vars:
    __rt_playbook: site
    __rt_title: Tune guests
    __rt_part: guests
    __rt_role: rt_host
    __rt_tasks: tune

- name: Verify hosts and hypervisors
  ansible.builtin.import_playbook: plays/run_role.yml
  vars:
    __rt_playbook: site
    __rt_title: Verify hosts and hypervisors
    __rt_part: others
    __rt_role: rt_verify
    __rt_tasks: measure

- name: Verify guests
  ansible.builtin.import_playbook: plays/run_role.yml
  vars:
    __rt_playbook: site
    __rt_title: Verify guests
    __rt_part: guests
    __rt_role: rt_verify
    __rt_tasks: measure

- name: End
  ansible.builtin.import_playbook: plays/end.yml
  vars:
    __rt_playbook: site
