---
- name: Keep the verdict back until the tasks of rt_verify_after_tasks have ended
  quietcore.linux.measure:
    stage: hold
  register: __rt_verify_hold

- name: Run the tasks of rt_verify_after_tasks
  ansible.builtin.include_tasks:
    file: "{{ __rt_verify_ready.after }}"
    apply:
      tags: [always]
      # A host that has failed already goes on to the summary.
      ignore_unreachable: "{{ __rt_verify_hold.held is not defined }}"

- name: Give the verdict that was kept back
  quietcore.linux.measure:
    stage: release
  when: __rt_verify_hold.held is defined
