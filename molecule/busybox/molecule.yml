---
ansible:
  env:
    LAB: busybox
