---
# What the settings of each variable give up, for the console and the manual. A test fails when one is missing here.
variables:
  rt_domain_kvm_options: Guests that share a CPU waste more time spinning on locks
  rt_domains: The guest's CPUs and memory cannot be shared, swapped or merged; it can migrate only to the same CPU model
  rt_guest_clock: chrony replaces any other time daemon, and stays after a revert
  rt_irq_balance: Interrupts are balanced over fewer CPUs, or with `off` not at all
  rt_irq_pins: A pinned interrupt disturbs whatever else runs on its CPU
  rt_isolated_cpus: The housekeeping CPUs do all other work
  rt_isolation: No other cgroup can use those CPUs
  rt_kernel_install: Some throughput. An RT kernel usually has no EFI variables.
  rt_memory_hugepages: That memory serves nothing else
  rt_memory_ksm: More memory. It closes a side channel between guests.
  rt_memory_overcommit: With `never`, large allocations and guests can fail to start
  rt_memory_stat_interval: Memory statistics are up to that much older
  rt_memory_swap: Running out of memory kills a process sooner, and there is no hibernation
  rt_memory_thp: More TLB misses in large programs
  rt_network_interfaces: Bulk traffic can be starved; less coalescing and offloading takes CPU time, and no EEE power
  rt_power_aspm: "Power: PCIe links never sleep"
  rt_power_governor: "Power: idle and lightly loaded CPUs run fast"
  rt_power_idle_latency_us:
    "Power: no deep sleep there. Allowed no latency at all, an x86 CPU polls, and slows its SMT sibling."
  rt_power_smt: Half the CPUs. It closes side channels between siblings.
  rt_power_turbo: Peak speed; it saves power
  rt_scheduler_console_loglevel: The console shows fewer errors; the journal keeps them
  rt_scheduler_fair_server: A polling FIFO thread starves that CPU's kworkers
  rt_scheduler_fair_server_runtime_us: Beside a polling FIFO thread, that CPU's normal tasks and kworkers crawl
  rt_scheduler_hold_cpusets: Before Linux 6.2, later services may be allowed all CPUs, though none is balanced onto ours
  rt_scheduler_hold_timestamping: Each received packet gets a timestamp; one sleeping process
  rt_scheduler_numa_balancing: Memory no longer follows a task that moves to another node
  rt_scheduler_systemd_affinity: Services see fewer CPUs
  rt_scheduler_thread_priorities: These threads pre-empt a workload of lower priority
  rt_scheduler_throttling: "Security: whoever may use a real-time priority can hang a CPU"
  rt_scheduler_timer_migration: "Power: timers wake idle CPUs"
  rt_scheduler_watchdog: A lockup is no longer reported, and no longer causes a panic
  rt_scheduler_workqueues: The housekeeping CPUs do that work
  rt_skip: A Python run of under a second at boot, and after each link or device event
  rt_sriov: "The port is brought up, and its guests cannot migrate. Security: a trusted VF can read the port's traffic."
  rt_tuned: TuneD's other tuning goes with its profile
  rt_workload_drivers_off: The device is gone
  rt_workload_groups: "Security: these users can hang a CPU and lock all memory"
  rt_workload_services: "Security: the service can hang its CPUs and lock all memory"
  rt_workload_services_off: The service is gone
# The reason and the cost of each boot argument.
arguments:
  isolcpus: [keep the load balancer and managed interrupts off those CPUs, Threads there must be pinned one by one]
  nohz_full: [stop the tick while one thread runs, System calls and interrupts there take a little longer]
  rcu_nocbs: [run RCU callbacks elsewhere, The housekeeping CPUs do that work]
  irqaffinity: [start interrupts on the housekeeping CPUs, The housekeeping CPUs do that work]
  skew_tick: [keep the CPUs' ticks from contending for one lock, "Power: idle CPUs wake at different times"]
  psi:
    - stop the pressure accounting, whose timer and worker follow any task that wakes
    - There is no /proc/pressure. Where systemd-oomd is enabled, which needs it, the argument is left out.
  mce=ignore_ce: [stop polling for corrected errors, Failing memory gives no early warning]
  mce=off: [stop all machine checks, A hardware error can corrupt data unnoticed]
  tsc=nowatchdog: [stop the timer that visits each CPU to check the clock, A clock that drifts later goes unnoticed]
  tsc=reliable: [stop that timer and the check at boot, A bad TSC is never noticed]
  idle:
    - never sleep
    - "Power: every CPU runs hot all the time, and slows its SMT sibling. A CPU ticks whenever its task sleeps."
  processor.max_cstate: [forbid deep idle states, Power]
  intel_pstate: [leave the frequency to the governor, Power]
  pcie_aspm.policy: [waking a PCIe link takes long, Power]
  intel_iommu: [let guests have PCI devices, None]
  iommu: [spare the host's own devices the translation, "Security: those devices can reach all memory"]
