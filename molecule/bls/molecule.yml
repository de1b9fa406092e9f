---
ansible:
  env:
    LAB: bls
