---
# What our defaults give up, in the few words that a plan has without -v. The keys are variables and boot arguments.
# Any other cost is shown whole.
rt_tuned: TuneD's other tuning
rt_skip: a short Python run at boot and after device events
rt_kernel_install: some throughput, and usually the EFI variables
isolcpus: threads need pinning
nohz_full: slower system calls
skew_tick: more power
psi: no /proc/pressure
mce=ignore_ce: no early warning of failing memory
tsc=nowatchdog: clock drift goes unnoticed
rt_power_governor: more power for full speed
rt_power_energy_bias: more power for full speed
rt_power_idle_latency_us: no deep sleep
rt_power_count_smis: root can reach MSRs
rt_scheduler_watchdog: lockups go unreported
rt_scheduler_throttling: real-time users can hang a CPU
rt_scheduler_fair_server_runtime_us: tasks crawl beside pollers
rt_scheduler_timer_migration: more power
rt_scheduler_numa_balancing: no NUMA balancing
rt_scheduler_thread_priorities: low priorities get pre-empted
rt_scheduler_systemd_affinity: services lose CPUs
rt_scheduler_hold_timestamping: packet timestamps
rt_scheduler_hold_cpusets: services may be allowed all CPUs
rt_irq_balance: fewer CPUs for interrupts
rt_memory_swap: no swap or hibernation
rt_memory_ksm: more memory in use
rt_memory_thp: more TLB misses
rt_memory_stat_interval: older statistics
rt_memory_hugepages: huge pages serve nothing else
rt_domains: guests share no CPU or memory, and migrate less freely
rt_domain_kvm_options: longer lock spins
rt_kubelet_config: a Guaranteed pod has to fit on one NUMA node
