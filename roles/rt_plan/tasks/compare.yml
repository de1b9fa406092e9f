---
- name: Compare
  tags: [always]
  block:
    - name: Plan the baseline and each candidate
      quietcore.linux._compare:
        step: check_candidates

    - name: Check the guests that are to be measured
      quietcore.linux._compare:
        step: join

    - name: Say what the experiment takes, and begin it
      quietcore.linux._compare:
        step: schedule

    - name: Count the runs
      quietcore.linux._compare:
        step: enter
      register: __rt_plan_experiment

    - name: Make the runs, and return to the inventory
      when: __rt_plan_experiment.attempts is defined
      block:
        - name: Make the runs
          ansible.builtin.include_tasks: compare_run.yml
          loop: "{{ __rt_plan_experiment.attempts | default([]) }}"
          loop_control:
            loop_var: __rt_plan_attempt

        - name: Take the candidate's variables away
          quietcore.linux._compare:
            step: restore
          register: __rt_plan_run

        - name: Return to the inventory
          ansible.builtin.import_tasks: compare_tune.yml

        - name: Judge the candidates
          quietcore.linux._compare:
            step: conclude
