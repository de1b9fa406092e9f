---
# Before the summary, which has to know whether this fails.
- name: Publish metrics
  hosts: "{{ lookup('quietcore.linux._hosts', 'all') }}"
  gather_facts: false
  strategy: linear
  become: true
  tasks:
    # Asked once. A skipped task would cost each host a tenth of a ping.
    - name: Go on if no host has metrics
      ansible.builtin.meta: end_play
      when:
        - rt_prometheus_dir is not defined
        - ansible_play_hosts | map('extract', hostvars) | select('contains', 'rt_prometheus_dir') | list | length == 0
      tags: [always]

    - name: Publish the metrics, and go on to the summary even if that fails
      tags: [always]
      block:
        - name: Write the metrics in rt_prometheus_dir
          quietcore.linux._verdict:
            step: publish
          when: rt_prometheus_dir is defined
      rescue:
        - name: Keep the failure for the summary
          ansible.builtin.fail:
            msg: "{{ item }}"
          loop: "{{ query('quietcore.linux._run', 'note_failure') }}"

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
