---
ansible:
  env:
    LAB: compare
