---
- name: Log the undrain, since the lab has no API server
  ansible.builtin.shell: echo undrain >> /var/log/drains
  changed_when: true
