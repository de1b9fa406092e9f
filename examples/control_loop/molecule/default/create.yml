---
- name: Start an unprivileged container that runs systemd
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Build the image, and run it
      ansible.builtin.command: podman {{ item }}
      loop:
        - build --tag control-loop-test {{ lookup('env', 'PODMAN_BUILD_OPTIONS') }} {{ playbook_dir | quote }}
        - run --detach --name control-loop-test {{ run_options }} localhost/control-loop-test
      vars:
        run_options: "{{ lookup('env', 'PODMAN_RUN_OPTIONS') or '--systemd=always' }}"
      changed_when: true

    - name: Wait for systemd
      ansible.builtin.command: podman exec control-loop-test systemctl is-system-running --wait
      register: system
      until: system.stdout in ['running', 'degraded']
      retries: 30
      delay: 1
      changed_when: false
      failed_when: system.stdout not in ['running', 'degraded']
