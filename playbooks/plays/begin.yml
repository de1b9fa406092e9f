---
# One of our own hosts comes first, since its variables count. Any other, or localhost, stands in for a run that has
# none, which would otherwise pass. No connection is made, or even loaded: see the lookup _run.
# A playbook can set __rt_default_target, a host pattern that takes the place of our groups where rt_target is unset.
- name: Begin
  hosts: "{{ lookup('quietcore.linux._hosts', 'first') }}"
  gather_facts: false
  strategy: linear
  tasks:
    - name: Delete the last run's verdicts, and check that the inventory has hosts for us
      ansible.builtin.fail:
        msg: "{{ item }}"
      loop: "{{ query('quietcore.linux._run', 'begin') }}"
      run_once: true  # noqa: run-once[task]
      tags: [always]

    - name: Fail if the playbook's own tasks are skipped
      ansible.builtin.fail:
        msg: "{{ item }}"
      loop: "{{ query('quietcore.linux._run', 'begin') if __rt_skips_ours | length > 0 else [] }}"
      vars:
        __rt_skips_ours: "{{ ansible_skip_tags | intersect(['always', 'tagged']) }}"
      run_once: true  # noqa: run-once[task]
