---
ansible:
  env:
    LAB: assess
