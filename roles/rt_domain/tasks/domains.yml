---
- name: Set up the domains
  ignore_unreachable: false
  tags: [always]
  block:
    - name: Run the tasks of rt_domain_tasks
      ansible.builtin.include_tasks:
        file: "{{ __rt_domain_own_tasks }}"
        apply:
          tags: [always]
      when: __rt_domain_own_tasks | length > 0

    - name: Create and tune the domains
      quietcore.linux.tune:
        stage: domains
