---
ansible:
  env:
    LAB: server
