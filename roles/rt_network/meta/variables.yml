---
# The source of this role's README, defaults/ and argument specs. Run `make docs` after a change.
short_description: Keep urgent packets from queueing behind others
description: >-
  Sets each interface's qdiscs, packet marks, channels, offloads and steering.
also_reads: [rt_irq_balance, rt_irq_banned_cpus]
example: |
  rt_isolated_cpus: 2-3
  rt_network_interfaces:
    - name: eth1
      classes:
        - {name: control, ports: [udp/319]}
options:
  rt_network_interfaces:
    type: list
    elements: dict
    default: []
    description: The interfaces to set up. All others stay as they are.
    cost: Bulk traffic can be starved; less coalescing and offloading takes CPU time, and no EEE power
    options:
      name:
        type: str
        required: true
        description: Its name, or its MAC address or PCI address in quotes.
      qdisc:
        type: str
        choices: [prio, mqprio, taprio, tbf, pfifo_fast]
        description: By default V(mqprio) where a class needs a queue, and else V(prio).
      rate:
        type: str
        description: Send no faster than this, such as V(95Mbit), by tbf. The classes stand beneath it.
      backlog_ms:
        type: int
        default: 50
        description: How long a packet may wait for a rate that has no classes beneath it.
      taprio:
        type: raw
        description: >-
          The gate schedule in tc's words. Bit 0 of a mask is the first class, and the last bit the rest of the
          traffic.
      classes:
        type: list
        elements: dict
        default: []
        description: Traffic classes, the most urgent first. The rest of the traffic comes after them.
        options:
          name:
            type: str
            required: true
            description: For plans and messages.
          priority:
            type: int
            description: >-
              The SO_PRIORITY of its packets. By default the next of 6, 5, 3 and 8 to 15; an IP_TOS of low delay
              gives 6.
          ports:
            type: list
            elements: str
            default: []
            description: Mark packets from or to these ports, such as V(502) or V(udp/7400-7500).
          dscp:
            type: list
            elements: str
            default: []
            description: Mark packets with these DSCP values, such as V(ef) or V(46).
          services:
            type: list
            elements: str
            default: []
            description: Mark the packets of these systemd services.
          queue:
            type: int
            description: Its queue. By default the lowest free one, or the highest where it gets no other flows.
          receive_filter:
            type: bool
            default: false
            description: Also have the NIC put IPv4 packets for its ports on that queue.
          workload:
            type: str
            description: A service of rt_workload_services, whose CPUs serve the queue's interrupt.
          cpus:
            type: raw
            description: The CPUs for that interrupt, in place of a workload's.
          irq_priority:
            type: int
            description: The FIFO priority of the interrupt's thread. By default 85, or one above the workload.
          rate:
            type: str
            description: Hold the class to this rate, by tbf.
          cbs:
            type: raw
            description: A credit-based shaper on its queue, in tc's words.
          etf:
            type: raw
            description: Send its packets at their SO_TXTIME, in tc's words. Those without one are dropped.
      channels:
        type: dict
        default: {}
        description: Queue counts by ethtool's names, such as V(combined).
      coalesce:
        type: dict
        default: {}
        description: Interrupt coalescing by ethtool's names, such as V(rx-usecs).
      offloads:
        type: dict
        default: {}
        description: Features by ethtool's names, such as V(gro), each on or off.
      eee:
        type: bool
        description: Energy-efficient Ethernet, whose sleeping link delays a packet.
      rps_cpus:
        type: raw
        description: >-
          The CPUs for receive packet steering, or V(none). By default, only the isolated ones are taken out.
      xps_cpus:
        type: raw
        description: The same for transmit packet steering.
  rt_network_undo_timeout:
    type: raw
    default: 2m
    description: >-
      The time after which a network change undoes itself, unless the controller has got through again.
  rt_sriov:
    type: dict
    default: {}
    description: >-
      Pools of virtual functions, by a name of your choice. Each has C(pf), its port's interface, MAC address or PCI
      address, and C(vfs), the least number. Null drops one.
    cost: "The port is brought up, and its guests cannot migrate. Security: a trusted VF can read the port's traffic."
