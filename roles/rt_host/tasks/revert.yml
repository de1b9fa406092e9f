---
- name: Put back what was found
  quietcore.linux.revert:
  register: __rt_host_tuned
  tags:
    - always
    - "{{ ['rt_kernel', 'rt_boot', 'rt_power', 'rt_scheduler'] | difference(ansible_skip_tags) }}"
    - "{{ ['rt_network', 'rt_irq', 'rt_memory', 'rt_clock'] | difference(ansible_skip_tags) }}"
    - "{{ ['rt_workload', 'rt_kubelet', 'rt_domain', 'rt_reboot'] | difference(ansible_skip_tags) }}"

- name: Reboot if required
  ansible.builtin.include_tasks: reboot_and_domains.yml
  when: __rt_host_tuned.reboot is defined
  tags: [always]
