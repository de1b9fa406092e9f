---
# The source of this role's README, defaults/ and argument specs. Run `make docs` after a change.
short_description: Tune a virtual machine from the inside
description: >-
  The same as rt_host, without the boot arguments that only matter on real hardware.
also_reads: all
example: |
  rt_isolated_cpus: 1-N
