---
- name: Show that the pipeline fails over the limit
  hosts: rt_hosts
  gather_facts: false
  tasks:
    - name: Expect the gate to fail
      block:
        - name: Judge a saved output with a spike in it
          ansible.builtin.include_role:
            name: quietcore.linux.rt_verify
          vars:
            rt_verify_from: spike.txt
            rt_verify_cpus: isolated[0-1]
      rescue:
        - name: Note that it did
          ansible.builtin.set_fact:
            gate_failed: true

    - name: Check that it failed for that spike
      ansible.builtin.assert:
        that: [gate_failed | default(false), rt_result.max_us == 57]
