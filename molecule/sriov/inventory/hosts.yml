---
all:
  vars:
    ansible_python_interpreter: /usr/bin/python3
    rt_max_latency_us: 20000000
    rt_verify_duration: 3s
    rt_verify_interval_us: 10000
rt_hypervisors:
  hosts:
    sriov:
      rt_isolated_cpus: 2
      # The emulated CPU is an AMD, and its IOMMU an Intel.
      rt_boot_extra_args: [intel_iommu=on]
      rt_sriov:
        fronthaul: {pf: "52:54:00:00:04:01", vfs: 2}
      rt_irq_pins:
        - {guest: du1, queue: 0, vcpus: 0}
      rt_domains:
        - name: du1
          host: sriov-guest
          cpus: auto
          vcpus: 1
          memory: 512M
          image: /dev/vdb
          linked: true
          invariant_tsc: true
          # Polling would take one of the lab's two cores.
          dedicated_cpus: false
          nics:
            - {sriov: fronthaul, vlan: 100, trust: true, spoofchk: false}
rt_guests:
  hosts:
    sriov-guest:
      rt_isolated_cpus: none
      rt_guest_clock: host
