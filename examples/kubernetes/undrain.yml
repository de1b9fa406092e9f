---
- name: Wait until the node is ready
  ansible.builtin.command:
    argv: [kubectl, wait, --for=condition=Ready, --timeout=10m, "node/{{ inventory_hostname }}"]
  delegate_to: localhost
  become: false
  changed_when: false

- name: Let pods onto this node again
  ansible.builtin.command:
    argv: [kubectl, uncordon, --, "{{ inventory_hostname }}"]
  delegate_to: localhost
  become: false
  changed_when: true
