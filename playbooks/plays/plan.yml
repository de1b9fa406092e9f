---
- name: Plan hosts and hypervisors
  hosts: "{{ ['rt_hosts', 'rt_hypervisors', '!rt_guests'] | quietcore.linux._present(groups) }}"
  gather_facts: false
  strategy: linear
  become: true
  ignore_unreachable: true
  tasks:
    - name: Go on to the summary whatever happens
      block:
        - name: Work out what would change
          quietcore.linux._step:
            do: plan
          tags: [always]
      rescue:
        - name: Note the failure
          ansible.builtin.fail:
            msg: "{{ item }}"
          loop: "{{ query('quietcore.linux._step', 'note_failure') }}"
          tags: [always]

- name: Plan guests
  hosts: "{{ ['rt_guests'] | quietcore.linux._present(groups) }}"
  gather_facts: false
  strategy: linear
  become: true
  ignore_unreachable: true
  tasks:
    - name: Go on to the summary whatever happens
      block:
        - name: Work out what would change
          quietcore.linux._step:
            do: plan
          tags: [always]
      rescue:
        - name: Note the failure
          ansible.builtin.fail:
            msg: "{{ item }}"
          loop: "{{ query('quietcore.linux._step', 'note_failure') }}"
          tags: [always]
