---
# The source of this role's README, defaults/ and argument specs. Run `make docs` after a change.
short_description: Reboot once, if that is pending and allowed
description: >-
  Asks the host's own state whether a reboot is needed. Hosts reboot one at a time, and the first one that is lost
  stops the rest.
also_reads: all
example: |
  rt_allow_reboot: true
  rt_serial: 25%
options:
  rt_reboot_timeout:
    type: raw
    default: 15m
    description: >-
      How long to wait for a host to come back. A trial boot that is not reached this long after its kernel has
      started returns to the old entry, and the play then waits up to three times as long.
  rt_serial:
    type: raw
    default: 1
    description: How many hosts reboot at a time, or a share of the play such as V(25%). The same for all hosts.
  rt_max_reboots:
    type: int
    description: The most hosts that one run reboots. The others stay pending. The same for all hosts.
  rt_reboot_drain_tasks:
    type: str
    description: A task file to run before each reboot.
  rt_reboot_undrain_tasks:
    type: str
    description: A task file to run once the host is back and has passed its checks.
  rt_reboot_verify:
    type: bool
    default: false
    description: Measure each host before it is undrained, and stop the rollout if it fails.
