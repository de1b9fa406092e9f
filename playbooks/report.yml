---
# Write report.html again, from the last result of each host of the inventory. Makes no connection.
- name: Rebuild the report
  hosts: "{{ lookup('quietcore.linux._hosts', 'first') }}"
  gather_facts: false
  strategy: linear
  vars:
    __rt_playbook: report
  tasks:
    - name: Write report.html, and fail if there is no result
      ansible.builtin.fail:
        msg: "{{ item }}"
      loop: "{{ query('quietcore.linux._run', 'rebuild_page') }}"
      run_once: true  # noqa: run-once[task]
      tags: [always]
