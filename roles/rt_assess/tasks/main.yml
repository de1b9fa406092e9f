---
- name: Assess, and report even a failure
  block:
    - name: Assess
      ansible.builtin.import_tasks: assess.yml

  always:
    - name: Show the result, set rt_result, and write report.html
      ansible.builtin.import_role:
        name: quietcore.linux.rt_plan
        tasks_from: report
        rolespec_validate: false
