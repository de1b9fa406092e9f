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
  ansible.builtin.import_playbook: sum_up.yml
