---
- name: Take one turn
  ignore_unreachable: false
  throttle: 0
  tags: [always]
  block:
    - name: Check that the hosts before came back, and that this one can boot
      quietcore.linux._step:
        do: take_turn
      register: __rt_reboot_go

    - name: Drain
      ansible.builtin.include_tasks:
        file: "{{ __rt_reboot_go.drain }}"
        apply:
          tags: [always]
      when: __rt_reboot_go.drain | length > 0

    - name: Reboot, unless only the end of an earlier turn is left
      when: __rt_reboot_go.reboot
      block:
        - name: Shut the running guests down, and make the next boot a trial
          quietcore.linux._step:
            do: before_reboot
          register: __rt_reboot_ready

        - name: Reboot
          ansible.builtin.reboot:
            msg: Rebooting for real-time tuning
            reboot_timeout: "{{ __rt_reboot_ready.timeout }}"
            reboot_command: "{{ __rt_reboot_go.reboot_command | default(omit) }}"
            boot_time_command: "{{ __rt_reboot_go.boot_id_command }}"
            test_command: "{{ __rt_reboot_ready.arrival_command }}"

        - name: Check that everything is live, and start the guests again
          quietcore.linux._step:
            do: after_reboot

    - name: Pass the latency gate
      ansible.builtin.include_role:
        name: quietcore.linux.rt_verify
        tasks_from: measure
        rolespec_validate: false
        apply:
          tags: [always]
      when: __rt_reboot_go.verify

    - name: Undrain
      ansible.builtin.include_tasks:
        file: "{{ __rt_reboot_go.undrain }}"
        apply:
          tags: [always]
      when: __rt_reboot_go.undrain | length > 0

    - name: Let the next hosts go
      quietcore.linux._step:
        do: end_turn

  rescue:
    - name: Start the guests again, and stop the rollout
      quietcore.linux._step:
        do: abort_turn
