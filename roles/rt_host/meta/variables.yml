---
# The source of this role's README, defaults/ and argument specs. Run `make docs` after a change.
short_description: Tune a bare-metal host or a board
description: >-
  Validates everything first. Then does what rt_kernel, rt_boot, rt_power, rt_scheduler, rt_network, rt_irq,
  rt_memory, rt_clock, rt_workload, rt_kubelet and rt_reboot do, with their variables and tags.
also_reads: all
example: |
  rt_isolated_cpus: 2-3
  rt_profile: aggressive
