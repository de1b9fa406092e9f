---
- name: Tune the hypervisors that waited for the others
  ansible.builtin.include_tasks: tune_again.yml
  when: __rt_host_tuned.again is defined
  tags: [always]

- name: Reboot the hosts that are due
  ansible.builtin.include_role:
    name: quietcore.linux.rt_reboot
    tasks_from: rollout
    rolespec_validate: false
  when: __rt_host_tuned.reboot is defined
  tags: [always]

- name: Set up the domains
  ansible.builtin.include_role:
    name: quietcore.linux.rt_domain
    tasks_from: domains
    rolespec_validate: false
  vars:
    __rt_domain_own_tasks: "{{ __rt_host_tuned.own_tasks }}"
  when: __rt_host_tuned.domains is defined
  tags: [always]
