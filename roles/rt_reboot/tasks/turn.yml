---
- name: Take one turn
  ignore_unreachable: false
  throttle: 0
  tags: [always]
  block:
    - name: Check that the hosts before came back, and that this one can boot
      quietcore.linux._rollout:
        step: take_turn
      register: __rt_reboot_plan

    - name: Run the tasks of rt_reboot_drain_tasks
      ansible.builtin.include_tasks:
        file: "{{ __rt_reboot_plan.drain }}"
        apply:
          tags: [always]
      when: __rt_reboot_plan.drain | length > 0

    - name: Reboot, unless only the kubelet's restart or the end of an earlier turn is left
      when: __rt_reboot_plan.reboot
      block:
        - name: Shut the running guests down, and make the next boot a trial
          quietcore.linux._rollout:
            step: before_reboot
          register: __rt_reboot_ready

        - name: Reboot, and wait for the host to return
          ansible.builtin.reboot:
            msg: Rebooting for real-time tuning
            reboot_timeout: "{{ __rt_reboot_ready.timeout }}"
            reboot_command: "{{ __rt_reboot_ready.reboot_command | default(omit) }}"
            boot_time_command: "{{ __rt_reboot_ready.boot_id_command }}"
            test_command: "{{ __rt_reboot_ready.arrival_command }}"

        - name: Check that everything is live, and start the guests again
          quietcore.linux._rollout:
            step: after_reboot

    - name: Restart the kubelet, and wait until it is healthy
      quietcore.linux._rollout:
        step: restart_kubelet
      when: __rt_reboot_plan.restart_kubelet

    - name: Pass the latency gate
      ansible.builtin.include_role:
        name: quietcore.linux.rt_verify
        tasks_from: measure
        rolespec_validate: false
        apply:
          tags: [always]
      when: __rt_reboot_plan.verify

    - name: Run the tasks of rt_reboot_undrain_tasks
      ansible.builtin.include_tasks:
        file: "{{ __rt_reboot_plan.undrain }}"
        apply:
          tags: [always]
      when: __rt_reboot_plan.undrain | length > 0

    - name: Keep the new boot entry, and let the next hosts reboot
      quietcore.linux._rollout:
        step: end_turn

  rescue:
    - name: Start the guests again, and stop the rollout
      quietcore.linux._rollout:
        step: abort_turn
