---
- name: Measure
  block:
    - name: Run the tasks of rt_verify_before_tasks
      ansible.builtin.include_tasks:
        file: "{{ __rt_verify_ready.before }}"
        apply:
          tags: [always]
          ignore_unreachable: false
      when: __rt_verify_ready.before | length > 0

    - name: Start peer servers and hypervisor load
      quietcore.linux.measure:
        stage: start_helper
        helper: "{{ __rt_verify_helper.role }}"
      delegate_to: "{{ __rt_verify_helper.host }}"
      loop: "{{ __rt_verify_ready.helpers }}"
      loop_control:
        loop_var: __rt_verify_helper

    # A guest is measured even if its hypervisor cannot be used, as where sudo refuses.
    - name: Start watching the vCPUs from the hypervisor
      quietcore.linux.measure:
        stage: start_watch
      delegate_to: "{{ __rt_verify_ready.watcher | default(inventory_hostname) }}"
      when: __rt_verify_ready.watcher is defined
      ignore_errors: true # noqa: ignore-errors

    - name: Start measuring, or find the run that was started before
      quietcore.linux.measure:
        stage: start

    - name: Wait for the result
      quietcore.linux.measure:
        stage: wait
      register: __rt_verify_gated

    - name: Read the hypervisor's counts
      quietcore.linux.measure:
        stage: read_counts
      delegate_to: "{{ __rt_verify_ready.watcher | default(inventory_hostname) }}"
      when: __rt_verify_ready.watcher is defined
      ignore_errors: true # noqa: ignore-errors

    - name: Look for the cause of a failed gate
      ansible.builtin.include_tasks:
        file: explain.yml
        apply:
          tags: [always]
      when: __rt_verify_gated.explain is defined

    - name: Stop peer servers and hypervisor load
      quietcore.linux.measure:
        stage: stop_helper
        helper: "{{ __rt_verify_helper.role }}"
      delegate_to: "{{ __rt_verify_helper.host }}"
      loop: "{{ __rt_verify_ready.helpers }}"
      loop_control:
        loop_var: __rt_verify_helper

    - name: Judge the result
      quietcore.linux.measure:
        stage: judge

  always:
    - name: Stop watching the vCPUs after a failure
      quietcore.linux.measure:
        stage: stop_watch
      delegate_to: "{{ __rt_verify_ready.watcher | default(inventory_hostname) }}"
      when: __rt_verify_ready.watcher is defined
      ignore_errors: true # noqa: ignore-errors

    - name: Stop peer servers and hypervisor load after a failure
      quietcore.linux.measure:
        stage: stop_helper
        helper: "{{ __rt_verify_helper.role }}"
      delegate_to: "{{ __rt_verify_helper.host }}"
      loop: "{{ __rt_verify_ready.helpers }}"
      loop_control:
        loop_var: __rt_verify_helper

    - name: Run the tasks of rt_verify_after_tasks, before the verdict
      ansible.builtin.include_tasks:
        file: after.yml
        apply:
          tags: [always]
      when: __rt_verify_ready.after | length > 0
