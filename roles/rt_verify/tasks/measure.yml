---
# It also starts where tags leave rt_verify out, and then only notes that the host was not measured.
- name: Check that the tuning is live
  quietcore.linux.measure:
    stage: prepare
  register: __rt_verify_ready
  tags: [always, "{{ ['rt_verify'] | difference(ansible_skip_tags) }}"]

- name: Measure latency
  ansible.builtin.include_tasks:
    file: run.yml
    apply:
      tags: [always]
  when: __rt_verify_ready.measure is defined
  tags: [always]

- name: Judge the output in rt_verify_from
  quietcore.linux.measure:
    stage: judge
  when: __rt_verify_ready.imported is defined
  tags: [always]
