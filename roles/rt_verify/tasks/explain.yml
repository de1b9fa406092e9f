---
# The gate has failed already. No failure here may keep its result from being judged and reported.
- name: Look for the cause
  ignore_errors: true # noqa: ignore-errors
  block:
    - name: Check that peer servers and hypervisor load have lasted
      quietcore.linux.measure:
        stage: check_helper
        helper: "{{ __rt_verify_helper.role }}"
      delegate_to: "{{ __rt_verify_helper.host }}"
      loop: "{{ __rt_verify_ready.helpers }}"
      loop_control:
        loop_var: __rt_verify_helper

    - name: Start a second run, with tracing
      quietcore.linux.measure:
        stage: start_search
      register: __rt_verify_search

    - name: Wait for the next excess
      quietcore.linux.measure:
        stage: wait_search
      when: __rt_verify_search.searching is defined

    - name: Read what kept the vCPUs waiting
      quietcore.linux.measure:
        stage: read_waits
      delegate_to: "{{ __rt_verify_ready.watcher | default(inventory_hostname) }}"
      when: __rt_verify_ready.watcher is defined
