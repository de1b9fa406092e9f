---
# What is known of each default's gain, by its variable or boot argument. A test fails when one is missing here.
Counted: [psi, rt_kernel_install, rt_scheduler_fair_server_runtime_us]
Interruptions: [nohz_full]
None seen:
  - irqaffinity
  - isolcpus
  - rcu_nocbs
  - rt_memory_stat_interval
  - rt_scheduler_thread_priorities
  - rt_scheduler_throttling
  - rt_scheduler_timer_migration
  - rt_scheduler_watchdog
  - rt_scheduler_workqueues
  - tsc
Hardware:
  - idle
  - intel_pstate
  - mce
  - pcie_aspm.policy
  - processor.max_cstate
  - rt_domain_kvm_options
  - rt_memory_hugepages
  - rt_power_aspm
  - rt_power_governor
  - rt_power_idle_latency_us
  - rt_scheduler_numa_balancing
  - skew_tick
Not by itself:
  - rt_domains
  - rt_irq_balance
  - rt_isolated_cpus
  - rt_memory_ksm
  - rt_memory_swap
  - rt_memory_thp
  - rt_scheduler_hold_cpusets
  - rt_scheduler_hold_timestamping
  - rt_scheduler_systemd_affinity
"": [rt_skip, rt_tuned]
