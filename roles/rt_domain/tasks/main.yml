---
# README.md lists each setting, and the planner that decides it.
- name: Set up libvirt and KVM, and check the domains
  quietcore.linux.tune:
    roles: [rt_domain]
    machine: hypervisor
  vars:
    __rt_tunes_again: true
  register: __rt_domain_checked
  tags: [always, "{{ ['rt_domain'] | difference(ansible_skip_tags) }}"]

- name: Set up the hypervisors that waited for the others
  ansible.builtin.include_tasks: check_again.yml
  when: __rt_domain_checked.again is defined
  tags: [always]

- name: Configure the domains if required
  ansible.builtin.include_tasks: domains.yml
  vars:
    __rt_domain_own_tasks: "{{ __rt_domain_checked.own_tasks }}"
  when: __rt_domain_checked.domains is defined
  tags: [always]

- name: Show the result, and set rt_result
  ansible.builtin.import_role:
    name: quietcore.linux.rt_plan
    tasks_from: report
    rolespec_validate: false
