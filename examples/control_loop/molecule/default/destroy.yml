---
- name: Remove the container
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Remove it, if it is there
      ansible.builtin.command: podman rm --force --ignore --time=0 control-loop-test
      changed_when: true
