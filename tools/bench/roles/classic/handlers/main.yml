---
- name: Update GRUB
  ansible.builtin.command: "{{ rt_fixture_root }}/stubs/update-grub"
  changed_when: true
