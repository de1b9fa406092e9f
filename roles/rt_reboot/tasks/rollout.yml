---
- name: Give each host its turn
  quietcore.linux._rollout:
    step: queue
  run_once: true  # noqa: run-once[task]
  register: __rt_reboot_queue
  tags: [always]

- name: Check that no earlier rollout has lost a host
  quietcore.linux._rollout:
    step: line_up
  ignore_unreachable: false
  tags: [always]

# Ansible runs includes that differ in their loop variable one after the other, in the order that they were reached.
# That makes batches inside a role, where "serial" cannot be used; the throttle keeps them in order.
- name: Reboot the hosts batch by batch
  throttle: 1
  tags: [always]
  block:
    - name: Finish the turns of an interrupted rollout
      ansible.builtin.include_tasks: turn.yml
      loop: ["{{ __rt_reboot_queue.turns[inventory_hostname] | default(-1) }}"]
      loop_control:
        loop_var: __rt_reboot_turn
      when: inventory_hostname in __rt_reboot_queue.resumed

    - name: Reboot in turn
      ansible.builtin.include_tasks: turn.yml
      loop: ["{{ __rt_reboot_queue.turns[inventory_hostname] | default(-1) }}"]
      loop_control:
        loop_var: __rt_reboot_turn
      when: inventory_hostname in __rt_reboot_queue.turns and inventory_hostname not in __rt_reboot_queue.resumed
