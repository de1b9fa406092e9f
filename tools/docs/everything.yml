---
# Asks for each setting that no profile makes.
rt_cache_share: 50%
rt_domain_iommu: true
rt_guest_clock: host
rt_irq_pins: [{device: eth1, queue: 0, cpus: 7, priority: 60}]
rt_memory_overcommit: always
rt_network_interfaces:
  - {name: eth2, classes: [{name: control, ports: [udp/319]}], offloads: {gro: false}}
rt_power_frequency_mhz: 2000
rt_power_housekeeping_idle_latency_us: 10
rt_power_smt: false
rt_power_turbo: false
rt_scheduler_console_loglevel: 1
rt_scheduler_fair_server: false
rt_sriov: {fronthaul: {pf: eth3, vfs: 4}}
rt_workload_drivers_off: [btusb]
rt_workload_groups: [{name: realtime}]
rt_workload_services: [{name: loop, cpus: 7, priority: 80}]
rt_workload_services_off: [cron]
