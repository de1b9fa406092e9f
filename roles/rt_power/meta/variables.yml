---
# The source of this role's README, defaults/ and argument specs. Run `make docs` after a change.
short_description: Stop power saving from adding latency
description: >-
  Sets the frequency governor, a fixed speed, the energy bias, the uncore, idle states, turbo, SMT and PCIe power
  saving, and loads the driver that counts SMIs.
also_reads: [rt_workload_drivers_off]
example: |
  rt_isolated_cpus: 2-3
  rt_power_turbo: false
options:
  rt_power_governor:
    type: str
    default: performance
    description: The frequency governor of every CPU, or V(keep).
    cost: "Power: idle and lightly loaded CPUs run fast"
    gain: Hardware
  rt_power_idle_latency_us:
    type: int
    description: >-
      The longest wake-up that idle states may cost on the isolated CPUs (on all, if none is isolated). 0 makes an
      x86 CPU poll, and -1 leaves it alone. By profile, that of each CPU's first real idle state, or 0.
    cost: "Power: no deep sleep there. Allowed no latency at all, an x86 CPU polls, and slows its SMT sibling."
    gain: Hardware
  rt_power_housekeeping_idle_latency_us:
    type: int
    description: >-
      The longest wake-up that idle states may cost on the housekeeping CPUs. 0 makes an x86 CPU poll, and -1 leaves
      them alone. By profile, -1, or that of each CPU's first real idle state.
    cost: "Power: no deep sleep there, which also leaves less turbo for the isolated CPUs"
    gain: Hardware
  rt_power_idle_governor:
    type: str
    choices: [ladder, menu, teo, haltpoll, keep]
    description: >-
      The governor that chooses idle states, on every CPU. Only V(ladder) stops the tick of a CPU that polls. It is
      the default, if the kernel has it, in an x86 guest with the haltpoll driver and under V(aggressive).
    cost: A housekeeping CPU no longer polls through short sleeps, and stops its tick for each of them
    gain: Exits
  rt_power_energy_bias:
    type: str
    description: >-
      The energy bias of Intel's CPUs. It is V(performance), V(balance-performance), V(normal), V(balance-power),
      V(power), 0 to 15, or V(keep). With the governor V(performance), V(performance) also sets C(min_perf_pct)
      to 100. By default V(performance), on Intel hosts that have the knob.
    cost: "Power: the CPUs favour speed"
    gain: Hardware
  rt_power_uncore:
    type: str
    choices: [max, keep]
    description: >-
      V(max) holds Intel's uncore, with the L3 cache and the memory controller, at its top speed. By profile, V(keep) or
      (on hosts) V(max).
    cost: "Power, also while idle, which leaves less for the cores' turbo"
    gain: Hardware
  rt_power_frequency_mhz:
    type: int
    description: >-
      One fixed speed for the isolated CPUs (for all, if none is isolated), and for the CPUs that share a clock
      with them.
    cost: Peak speed, or power while idle. A speed in the turbo range holds only while power and heat allow.
    gain: Hardware
  rt_power_turbo:
    type: bool
    default: true
    description: Keep turbo frequencies.
    cost: Peak speed; it saves power
  rt_power_smt:
    type: bool
    default: true
    description: >-
      Keep SMT. Switching it off takes CPUs offline, so it waits for a reboot or for C(rt_allow_disruption).
    cost: Half the CPUs. It closes side channels between siblings.
  rt_power_aspm:
    type: bool
    description: Keep PCIe link power saving. By profile, true or (on hosts) false.
    cost: "Power: PCIe links never sleep"
    gain: Hardware
  rt_power_count_smis:
    type: bool
    default: true
    description: >-
      Load the module C(msr), now and at each boot, so that a measurement can count SMIs. It applies to Intel hosts with
      systemd, and not to guests or containers.
    cost: Root can read the CPUs' model-specific registers, and write them unless the kernel is locked down
    gain: Not by itself
