---
ansible:
  env:
    LAB: upgrade
