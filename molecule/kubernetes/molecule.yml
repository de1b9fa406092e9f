---
ansible:
  env:
    LAB: kubernetes
