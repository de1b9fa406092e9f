---
- name: Tune, measure if this is a run, and go on even after a failure
  block:
    - name: Tune hosts and hypervisors
      ansible.builtin.include_role:
        name: quietcore.linux.rt_host
        tasks_from: tune
        rolespec_validate: false
      when: __rt_plan_run.tune_as | default('') == 'host'

    - name: Tune guests
      ansible.builtin.include_role:
        name: quietcore.linux.rt_host
        tasks_from: tune
        rolespec_validate: false
      when: __rt_plan_run.tune_as | default('') == 'guest'

    - name: Measure
      ansible.builtin.include_role:
        name: quietcore.linux.rt_verify
        tasks_from: measure
        rolespec_validate: false
      when: __rt_plan_run.measure | default(false)

  rescue:
    - name: Keep the failure for the record
      quietcore.linux._compare:
        step: note_failure
