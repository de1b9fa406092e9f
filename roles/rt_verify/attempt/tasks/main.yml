---
- name: Leave no old pass behind, should this attempt fail
  when: __rt_playbook is not defined
  block:
    - name: Withdraw the last verdict
      quietcore.linux.measure:
        stage: announce
      register: __rt_verify_announced
      tags: [always]

    - name: Withdraw it from rt_result
      ansible.builtin.set_fact:
        rt_result: "{{ __rt_verify_announced.rt_result }}"  # noqa: var-naming[no-role-prefix]
      when: __rt_verify_announced.rt_result is defined
      tags: [always]

  rescue:
    # No action runs for a host whose connection variables are wrong. This task fails too, but its lookup runs first.
    - name: Withdraw the last verdict without a connection
      ansible.builtin.set_fact:
        rt_result: "{{ __rt_verify_withdrawn }}"  # noqa: var-naming[no-role-prefix]
      loop: "{{ query('quietcore.linux._run', 'announce') }}"
      loop_control:
        loop_var: __rt_verify_withdrawn
        label: rt_result
      tags: [rt_verify]
