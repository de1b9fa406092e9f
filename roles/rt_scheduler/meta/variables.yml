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
  rt_scheduler_fair_server:
    type: bool
    default: true
    description: >-
      From Linux 6.12, keep the server that gives starved normal tasks a turn, on isolated CPUs too.
  rt_scheduler_fair_server_runtime_us:
    type: int
    default: 50
    description: >-
      That server's time in each second on the isolated CPUs, where RT throttling is off. The kernel's own is 50000.
  rt_scheduler_watchdog:
    type: bool
    default: false
    description: Keep the kernel's lockup detectors. Hardware watchdogs are never touched.
  rt_scheduler_timer_migration:
    type: bool
    default: false
    description: Let timers move to housekeeping CPUs. That suits a polling task, and delays a periodic one.
  rt_scheduler_numa_balancing:
    type: bool
    default: false
    description: Leave automatic NUMA balancing as it is. RT kernels have none.
  rt_scheduler_thread_priorities:
    type: dict
    default: {ksoftirqd: 2, ktimers: 2, ktimersoftd: 2, irq_work: 2, rcuc: 3, rcub: 4}
    description: >-
      FIFO priorities of kernel threads on isolated CPUs, added to the default. 0 leaves a thread alone. rcub
      serves many CPUs, so all of its threads are meant.
  rt_scheduler_workqueues:
    type: bool
    default: true
    description: Run unbound workqueues on the housekeeping CPUs.
  rt_scheduler_systemd_affinity:
    type: bool
    default: true
    description: Start services on the housekeeping CPUs. A unit's own CPUAffinity= still wins.
  rt_scheduler_hold_timestamping:
    type: bool
    default: true
    description: Hold one timestamping socket open, so that programs that open their own do not interrupt every CPU.
  rt_scheduler_hold_cpusets:
    type: bool
    description: >-
      Switch the cpuset controller on at boot. Before Linux 6.2, a unit that does so later unpins every thread. By
      default it is on for such kernels, given workloads or domains and rt_isolation V(boot).
  rt_scheduler_console_loglevel:
    type: int
    description: >-
      Only kernel messages more urgent than this level, from 1 to 8, go to the console. A serial console can hold
      a CPU for milliseconds a line. By default it is left alone.
