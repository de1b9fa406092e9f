---
# The one play that does the work. Each playbook imports it with a title, its hosts, a role and that role's task file.
# The defaults only let a linter read it by itself.
- name: "{{ __rt_title | default('Plan') }}"
  hosts: "{{ lookup('quietcore.linux._hosts', __rt_part | default('all')) }}"
  gather_facts: false
  strategy: linear
  become: true
  ignore_unreachable: true
  tasks:
    - name: Run the role, and go on to the summary even if it fails
      block:
        - name: Run the role
          ansible.builtin.import_role:
            name: "quietcore.linux.{{ __rt_role | default('rt_plan') }}"
            tasks_from: "{{ __rt_tasks | default('plan') }}"
            rolespec_validate: false
      rescue:
        - name: Keep the failure for the summary
          ansible.builtin.fail:
            msg: "{{ item }}"
          loop: "{{ query('quietcore.linux._run', 'note_failure') }}"
          tags: [always]
