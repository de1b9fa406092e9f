---
# Hosts work side by side, so a hypervisor learns what the others hold only once their first task has ended.
- name: Apply the settings, now that the guests of the other hypervisors are known
  quietcore.linux.tune:
    machine: "{{ __rt_host_machine | default(omit) }}"
  register: __rt_host_tuned
  tags: [always]
