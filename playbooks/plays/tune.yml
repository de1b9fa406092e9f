---
- name: Tune hosts and hypervisors
  hosts: "{{ ['rt_hosts', 'rt_hypervisors', '!rt_guests'] | quietcore.linux._present(groups) }}"
  gather_facts: false
  strategy: linear
  become: true
  ignore_unreachable: true
  tasks:
    - name: Go on to the summary whatever happens
      block:
        - name: Tune
          ansible.builtin.import_role:
            name: quietcore.linux.rt_host
            tasks_from: tune
            rolespec_validate: false
      rescue:
        - name: Note the failure
          ansible.builtin.fail:
            msg: "{{ item }}"
          loop: "{{ query('quietcore.linux._step', 'note_failure') }}"
          tags: [always]

- name: Tune guests
  hosts: "{{ ['rt_guests'] | quietcore.linux._present(groups) }}"
  gather_facts: false
  strategy: linear
  become: true
  ignore_unreachable: true
  tasks:
    - name: Go on to the summary whatever happens
      block:
        - name: Tune
          ansible.builtin.import_role:
            name: quietcore.linux.rt_host
            tasks_from: tune
            rolespec_validate: false
      rescue:
        - name: Note the failure
          ansible.builtin.fail:
            msg: "{{ item }}"
          loop: "{{ query('quietcore.linux._step', 'note_failure') }}"
          tags: [always]
