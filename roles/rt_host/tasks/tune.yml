---
# One task serves all roles, which is what makes a run cheap. It always starts, and leaves out each role whose tag
# Ansible would not run. A skipped tag is taken off it, or --skip-tags for one role would skip them all.
- name: Apply the settings that differ from the plan
  quietcore.linux.tune:
    machine: "{{ __rt_host_machine | default(omit) }}"
  vars:
    __rt_tunes_again: true
  register: __rt_host_tuned
  tags:
    - always
    - "{{ ['rt_kernel', 'rt_boot', 'rt_power', 'rt_scheduler'] | difference(ansible_skip_tags) }}"
    - "{{ ['rt_network', 'rt_irq', 'rt_memory', 'rt_clock'] | difference(ansible_skip_tags) }}"
    - "{{ ['rt_workload', 'rt_kubelet', 'rt_domain', 'rt_reboot'] | difference(ansible_skip_tags) }}"

- name: Reboot and configure domains if required
  ansible.builtin.include_tasks: reboot_and_domains.yml
  when: __rt_host_tuned.reboot is defined or __rt_host_tuned.domains is defined or __rt_host_tuned.again is defined
  tags: [always]
