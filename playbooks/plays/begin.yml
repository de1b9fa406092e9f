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
      # It also runs where the playbook's other tasks are skipped, and then fails.
      tags: ["{{ 'untagged' if ansible_skip_tags | intersect(['always', 'tagged']) else 'always' }}"]
