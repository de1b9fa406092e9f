---
- name: Make one run
  tags: [always]
  block:
    - name: Take the variables of the next run
      quietcore.linux._compare:
        step: switch
      register: __rt_plan_run

    - name: Tune and measure
      ansible.builtin.import_tasks: compare_tune.yml

    - name: Record the run
      quietcore.linux._compare:
        step: note_run
