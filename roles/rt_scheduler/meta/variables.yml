---
# The source of this role's README, defaults/ and argument specs. Run `make docs` after a change.
short_description: Keep the scheduler and kernel threads out of the way
description: >-
  Sets RT throttling, watchdogs, timer migration, kernel thread priorities, workqueues and systemd's CPU affinity.
example: |
  rt_isolated_cpus: 2-3
  rt_sysctl: {kernel.hung_task_timeout_secs: 600}
options:
  rt_scheduler_throttling:
    type: bool
    description: >-
      Keep RT throttling, without which a runaway FIFO task hangs its CPU. By default it is off on an RT kernel
      only.
    cost: "Security: whoever may use a real-time priority can hang a CPU"
    gain: None seen
  rt_scheduler_fair_server:
    type: bool
    default: true
    description: >-
      From Linux 6.12, keep the server that gives starved normal tasks a turn, on isolated CPUs too.
    cost: A polling FIFO thread starves that CPU's kworkers
  rt_scheduler_fair_server_runtime_us:
    type: int
    default: 50
    description: >-
      That server's time in each second on the isolated CPUs, where RT throttling is off. The kernel's own is 50000.
    cost: Beside a polling FIFO thread, that CPU's normal tasks and kworkers crawl
    gain: Counted
  rt_scheduler_watchdog:
    type: bool
    default: false
    description: Keep the kernel's lockup detectors. Hardware watchdogs are never touched.
    cost: A lockup is no longer reported, and no longer causes a panic
    gain: None seen
  rt_scheduler_guest_mce_polls:
    type: bool
    default: false
    description: In an x86 guest, keep polling for corrected hardware errors every five minutes, and not once a week.
    cost: The guest hears later of a corrected error, which its hypervisor logs in any case
    cost_is_minor: true
    gain: Exits
  rt_scheduler_timer_migration:
    type: bool
    description: >-
      Let timers move to housekeeping CPUs. That suits a polling task, and delays a periodic one. By default only with
      rt_isolation V(kubernetes), so that other pods' timers leave a CPU that a pod has just been given.
    cost: "Power: timers wake idle CPUs"
    gain: None seen
  rt_scheduler_numa_balancing:
    type: bool
    default: false
    description: Leave automatic NUMA balancing as it is. RT kernels have none.
    cost: Memory no longer follows a task that moves to another node
    gain: Hardware
  rt_scheduler_thread_priorities:
    type: dict
    default: {ksoftirqd: 2, ktimers: 2, ktimersoftd: 2, irq_work: 2, rcuc: 3, rcub: 4}
    description: >-
      FIFO priorities of kernel threads on isolated CPUs, added to the default. 0 leaves a thread alone. rcub
      serves many CPUs, so all of its threads are meant.
    cost: These threads pre-empt a workload of lower priority
    gain: None seen
  rt_scheduler_workqueues:
    type: bool
    default: true
    description: Run unbound workqueues on the housekeeping CPUs.
    cost: The housekeeping CPUs do that work
    cost_is_minor: true
    gain: None seen
  rt_scheduler_systemd_affinity:
    type: bool
    default: true
    description: Start services on the housekeeping CPUs. A unit's own CPUAffinity= still wins.
    cost: Services see fewer CPUs
    gain: Not by itself
  rt_scheduler_hold_timestamping:
    type: bool
    default: true
    description: Hold one timestamping socket open, so that programs that open their own do not interrupt every CPU.
    cost: Each received packet gets a timestamp; one sleeping process
    gain: Not by itself
  rt_scheduler_hold_cpusets:
    type: bool
    description: >-
      Switch the cpuset controller on at boot. Before Linux 6.2, a unit that does so later unpins every thread. By
      default it is on for such kernels, given workloads or domains and rt_isolation V(boot).
    cost: Before Linux 6.2, a new service may be allowed the isolated CPUs, but the kernel moves no task there
    gain: Not by itself
  rt_scheduler_console_loglevel:
    type: int
    description: >-
      Only kernel messages more urgent than this level, from 1 to 8, go to the console. A serial console can hold
      a CPU for milliseconds a line. By default it is left alone.
    cost: The console shows fewer errors; the journal keeps them
