---
- name: Log the drain, since the lab has no API server
  ansible.builtin.shell: echo drain >> /var/log/drains
  changed_when: true
