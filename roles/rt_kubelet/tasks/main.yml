---
# README.md lists each setting, and the planner that decides it.
- name: Give a node's pods the isolated CPUs
  quietcore.linux.tune:
    roles: [rt_kubelet]
  register: __rt_kubelet_tuned
  tags: [always, "{{ ['rt_kubelet'] | difference(ansible_skip_tags) }}"]

- name: Restart the kubelets that are due
  ansible.builtin.include_role:
    name: quietcore.linux.rt_reboot
    tasks_from: rollout
    rolespec_validate: false
  when: __rt_kubelet_tuned.reboot is defined
  tags: [always]

- name: Show the result, and set rt_result
  ansible.builtin.import_role:
    name: quietcore.linux.rt_plan
    tasks_from: report
    rolespec_validate: false
