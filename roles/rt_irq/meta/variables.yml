---
# The source of this role's README, defaults/ and argument specs. Run `make docs` after a change.
short_description: Keep interrupts off the isolated CPUs
description: >-
  Moves every movable interrupt and the default mask to the housekeeping CPUs, and lists those that cannot move.
example: |
  rt_isolated_cpus: 2-3
  rt_irq_pins:
    - {device: eth1, queue: 0, cpus: "isolated[0]", priority: 85}
options:
  rt_irq_balance:
    type: str
    default: ban
    choices: [ban, "off"]
    description: Where irqbalance is installed, ban the isolated CPUs in it, or stop and mask it.
    cost: Interrupts are balanced over fewer CPUs, or with `off` not at all
    gain: Not by itself
  rt_irq_banned_cpus:
    type: raw
    description: Housekeeping CPUs to keep free of interrupts as well.
  rt_irq_pins:
    type: list
    default: []
    elements: dict
    description: >-
      Interrupts that belong on certain CPUs, isolated or not. Where two entries name one, the later wins.
    cost: A pinned interrupt disturbs whatever else runs on its CPU
    options:
      device:
        type: str
        description: An interface, its MAC address, or a PCI address.
      guest:
        type: str
        description: In place of a device, a domain of O(rt_domains), for the interrupts of its VFs and PCI devices.
      queue:
        type: raw
        description: The device's queues, such as V(0) or V(2-3), or a guest's vectors. By default, all its interrupts.
      name:
        type: str
        description: The name in /proc/interrupts; wildcards work.
      cpus:
        type: raw
        description: The CPUs.
      vcpus:
        type: raw
        description: In place of cpus, those that run these vCPUs of the guest.
      priority:
        type: int
        description: The FIFO priority of their threads. The kernel's own is 50.
