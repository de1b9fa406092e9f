---
# Why we set each boot argument and what it gives up, for the console and the manual. A test fails when one is missing.
# `cost`, `cost_is_minor` and `gain` mean the same as beside a variable: see _options.py.
isolcpus:
  why: keep the load balancer and managed interrupts off those CPUs
  cost: Threads there must be pinned one by one
  gain: None seen
isolcpus=managed_irq:
  why: keep managed interrupts off a node's isolated CPUs, which keep their load balancer
  cost: The housekeeping CPUs do that work
  cost_is_minor: true
  gain: None seen
nohz_full:
  why: stop the tick while one thread runs
  cost: System calls and interrupts there take a little longer
  gain: Interruptions
rcu_nocbs:
  why: run RCU callbacks elsewhere
  cost: The housekeeping CPUs do that work
  cost_is_minor: true
  gain: None seen
irqaffinity:
  why: start interrupts on the housekeeping CPUs
  cost: The housekeeping CPUs do that work
  cost_is_minor: true
  gain: None seen
skew_tick:
  why: keep the CPUs' ticks from contending for one lock
  cost: "Power: idle CPUs wake at different times"
  gain: Hardware
psi:
  why: stop the pressure accounting, whose timer and worker follow any task that wakes
  cost: There is no /proc/pressure. The argument is left out beside systemd-oomd or a kubelet, which need it.
  gain: Counted
mce=ignore_ce:
  why: stop polling for corrected errors
  cost: Failing memory gives no early warning
  gain: Hardware
mce=off:
  why: stop all machine checks
  cost: A hardware error can corrupt data unnoticed
  gain: Hardware
tsc=nowatchdog:
  why: stop the timer that visits each CPU to check the clock
  cost: A clock that drifts later goes unnoticed
  gain: Exits
tsc=reliable:
  why: stop that timer and the check at boot
  cost: A bad TSC is never noticed
  gain: None seen
idle:
  why: never sleep
  cost: "Power: every CPU runs hot all the time, and slows its SMT sibling. A CPU ticks whenever its task sleeps."
  gain: Hardware
cpuidle_haltpoll.force:
  why: let idle vCPUs poll, also where the hypervisor does not say that their CPUs are dedicated
  cost: "Power: an idle vCPU keeps its CPU busy"
  gain: Not by itself
processor.max_cstate:
  why: forbid deep idle states
  cost: Power
  gain: Hardware
intel_pstate:
  why: leave the frequency to the governor
  cost: Power
  gain: Hardware
pcie_aspm.policy:
  why: waking a PCIe link takes long
  cost: Power
  gain: Hardware
intel_iommu:
  why: let guests have PCI devices
  cost: None
  cost_is_minor: true
iommu:
  why: spare the host's own devices the translation
  cost: "Security: those devices can reach all memory"
