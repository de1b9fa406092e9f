---
# The last play of every playbook. One that has no metrics imports this in place of end.yml.
- name: Sum up
  hosts: "{{ lookup('quietcore.linux._hosts', 'all') }}"
  gather_facts: false
  strategy: linear
  become: true
  tasks:
    # The lookup writes the reports and prints the table. The task hands the result to ansible-runner and AWX.
    - name: Report
      ansible.builtin.set_stats:
        data:
          quietcore: "{{ item.stats }}"
        aggregate: false
      loop: "{{ query('quietcore.linux._run', 'summary') }}"
      loop_control:
        label: summary
      delegate_to: "{{ item.usable_host }}"
      run_once: true  # noqa: run-once[task]
      tags: [always]

    - name: Set rt_result, and fail the hosts that failed
      quietcore.linux._verdict:
      register: rt_result
      tags: [always]
