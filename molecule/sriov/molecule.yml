---
ansible:
  env:
    LAB: sriov
