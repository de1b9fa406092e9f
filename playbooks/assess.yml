---
# Judge what each host of any inventory is running. Needs no variables, and writes nothing on hosts.
- name: Begin
  ansible.builtin.import_playbook: plays/begin.yml
  vars:
    __rt_playbook: assess
    __rt_default_target: all

# Unlike plays/run_role.yml, this leaves become to the command line and the inventory. No template can do that.
- name: Assess all machines
  hosts: "{{ lookup('quietcore.linux._hosts', 'all') }}"
  vars:
    __rt_playbook: assess
  gather_facts: false
  strategy: linear
  ignore_unreachable: true
  tasks:
    - name: Run the role, and go on to the summary even if it fails
      block:
        - name: Run the role
          ansible.builtin.import_role:
            name: quietcore.linux.rt_assess
            tasks_from: assess
            rolespec_validate: false
      rescue:
        - name: Keep the failure for the summary
          ansible.builtin.fail:
            msg: "{{ item }}"
          loop: "{{ query('quietcore.linux._run', 'note_failure') }}"
          tags: [always]

- name: End
  ansible.builtin.import_playbook: plays/sum_up.yml
  vars:
    __rt_playbook: assess
