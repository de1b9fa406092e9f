---
- name: Verify hosts and hypervisors
  hosts: "{{ ['rt_hosts', 'rt_hypervisors', '!rt_guests'] | quietcore.linux._present(groups) }}"
  gather_facts: false
  strategy: linear
  become: true
  ignore_unreachable: true
  tasks:
    - name: Go on to the summary whatever happens
      block:
        - name: Measure
          ansible.builtin.import_role:
            name: quietcore.linux.rt_verify
            tasks_from: measure
            rolespec_validate: false
          tags: [rt_verify]

        - name: Note it if tags have left the measurement out
          quietcore.linux._step:
            do: note_unmeasured
          tags: [always]
      rescue:
        - name: Note the failure
          ansible.builtin.fail:
            msg: "{{ item }}"
          loop: "{{ query('quietcore.linux._step', 'note_failure') }}"
          tags: [always]

- name: Verify guests
  hosts: "{{ ['rt_guests'] | quietcore.linux._present(groups) }}"
  gather_facts: false
  strategy: linear
  become: true
  ignore_unreachable: true
  tasks:
    - name: Go on to the summary whatever happens
      block:
        - name: Measure
          ansible.builtin.import_role:
            name: quietcore.linux.rt_verify
            tasks_from: measure
            rolespec_validate: false
          tags: [rt_verify]

        - name: Note it if tags have left the measurement out
          quietcore.linux._step:
            do: note_unmeasured
          tags: [always]
      rescue:
        - name: Note the failure
          ansible.builtin.fail:
            msg: "{{ item }}"
          loop: "{{ query('quietcore.linux._step', 'note_failure') }}"
          tags: [always]
