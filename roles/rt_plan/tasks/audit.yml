---
- name: Compare each setting with the plan
  quietcore.linux.audit:
  tags:
    - always
    - "{{ ['rt_kernel', 'rt_boot', 'rt_power', 'rt_scheduler', 'rt_network'] | difference(ansible_skip_tags) }}"
    - "{{ ['rt_irq', 'rt_memory', 'rt_clock', 'rt_workload'] | difference(ansible_skip_tags) }}"
    - "{{ ['rt_kubelet', 'rt_domain'] | difference(ansible_skip_tags) }}"
