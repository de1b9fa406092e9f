---
- name: Verify
  block:
    - name: Measure
      ansible.builtin.import_tasks: measure.yml

  always:
    - name: Show the result, and set rt_result
      ansible.builtin.import_role:
        name: quietcore.linux.rt_plan
        tasks_from: report
        rolespec_validate: false

    # Not run_once, which would follow a condition on the role for the first host alone.
    - name: Write report.html for all hosts
      quietcore.linux.measure:
        stage: page
      tags: [always]
