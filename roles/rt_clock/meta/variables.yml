---
# The source of this role's README, defaults/ and argument specs. Run `make docs` after a change.
short_description: Give a guest its hypervisor's time
description: >-
  On request, has chrony in a KVM guest follow the hypervisor's clock through ptp_kvm, with no network in between.
example: |
  rt_isolated_cpus: 1-N
  rt_guest_clock: host
options:
  rt_guest_clock:
    type: str
    default: keep
    choices: [keep, host]
    description: >-
      V(host) gives a KVM guest its hypervisor's time, and verify reports the offset. The domain needs kvmclock.
    cost: chrony replaces any other time daemon, and stays after a revert
