---
# The source of this role's README, defaults/ and argument specs. Run `make docs` after a change.
short_description: Create and tune libvirt domains
description: >-
  Installs libvirt and QEMU, sets the KVM modules' options, creates absent guests and edits existing ones in place. It
  never deletes or overwrites a domain or a disk. It takes their huge pages; the IOMMU's arguments come from rt_boot.
also_reads: [rt_memory_hugepages]
example: |
  rt_isolated_cpus: 2-7
  rt_domains:
    - {name: vnf1, cpus: "isolated[0-1]"}
options:
  rt_domains:
    type: list
    default: []
    elements: dict
    description: The hypervisor's guests.
    cost: The guest's CPUs and memory cannot be shared, swapped or merged; it can migrate only to the same CPU model
    gain: Not by itself
    options:
      name:
        type: str
        required: true
        description: The domain's name.
      host:
        type: str
        description: Its name in the inventory, if that is another.
      state:
        type: str
        default: managed
        choices: [managed, unmanaged]
        description: >-
          V(unmanaged) gives a domain back as it was found. One that merely leaves the list keeps its tuning.
      cpus:
        type: raw
        description: One host CPU for each vCPU, in the order written, or V(auto) for a whole isolated core each.
      vcpus:
        type: int
        description: The number of vCPUs, for V(auto) while the domain is absent.
      near:
        type: str
        description: For V(auto), a pool or an interface whose NUMA node to use. By default, its devices' node.
      realtime_vcpus:
        type: raw
        description: The vCPUs that run with the FIFO policy. By default, all but vCPU 0.
      priority:
        type: int
        default: 1
        description: Their FIFO priority. Keep it below the kernel threads'.
      emulator_cpus:
        type: raw
        description: The CPUs of QEMU's own and I/O threads. By default, the housekeeping CPUs of its node.
      kvmclock:
        type: bool
        description: >-
          When false, kvmclock goes and the TSC is passed through, which blocks migration. By profile, true or
          false.
      invariant_tsc:
        type: bool
        description: Pass the TSC through, which blocks migration. By default, only where kvmclock goes.
      host_passthrough:
        type: bool
        default: true
        description: Give it the host's CPU model.
      dedicated_cpus:
        type: bool
        default: true
        description: >-
          Let it poll when idle, by libvirt's dedicated hint. That needs host_passthrough, and an isolated CPU
          for each vCPU.
      cpu_pm:
        type: bool
        default: false
        description: >-
          Keep HLT and MWAIT in the guest, so that an idle vCPU does not exit. That needs x86, locked, and an isolated
          CPU for each vCPU alone.
      pmu:
        type: bool
        default: false
        description: Leave its performance counters as they are.
      balloon:
        type: bool
        default: false
        description: Leave its memory balloon as it is.
      locked:
        type: bool
        default: true
        description: Lock its memory.
      hugepages:
        type: raw
        description: V(2M), V(1G) or V(none). By default the size that it has, or else 2M.
      hard_limit:
        type: raw
        description: A cap on QEMU's memory. One that is too low gets the guest killed.
      cachetune:
        type: list
        default: []
        elements: dict
        description: Shares of the cache, each a whole number of ways. We mount resctrl, and free those ways.
        options:
          size:
            type: raw
            required: true
            description: The size, such as V(4M).
          vcpus:
            type: raw
            description: Whose it is. By default, the real-time vCPUs.
          level:
            type: int
            default: 3
            description: The cache's level.
          cache_id:
            type: int
            description: The host's cache. By default, each one that those vCPUs run on.
      autostart:
        type: bool
        description: >-
          Start it when the host boots. By default true for a guest that we create, and otherwise as it is.
      xml:
        type: str
        description: >-
          To create it if it is absent, its XML, or a file on the controller that holds it (at most 1 MiB).
      image:
        type: str
        description: To create it if it is absent, a disk image on the hypervisor. It is copied, never written.
      linked:
        type: bool
        default: false
        description: Make the disk an overlay on the image, which must then stay, in place of a copy.
      disk_size:
        type: raw
        description: Grow the new disk to this size.
      memory:
        type: raw
        description: The memory of a guest from an image, such as V(4G). A bare number is MiB.
      uefi:
        type: bool
        default: false
        description: Boot the image by UEFI.
      user_data:
        type: raw
        description: cloud-init's user data, as text or a map.
      network_config:
        type: raw
        description: cloud-init's network configuration, as text or a map.
      nics:
        type: list
        default: []
        elements: dict
        description: >-
          Its NICs, each with one of bridge, pci, sriov and vhost_user. One from a pool also applies to a domain that
          exists. The others are only for creating a guest from an image.
        options:
          bridge:
            type: str
            description: A bridge on the hypervisor.
          pci:
            type: str
            description: The PCI address of a device to pass through.
          sriov:
            type: str
            description: A pool of O(rt_sriov), or the PCI address of a virtual function.
          vhost_user:
            type: str
            description: The path of a vhost-user socket.
          vhost_user_mode:
            type: str
            default: server
            choices: [server, client]
            description: QEMU's end of that socket.
          mac:
            type: str
            description: Its MAC address, in quotes.
          vlan:
            type: int
            description: Its VLAN, for a virtual function.
          trust:
            type: bool
            description: Let a VF from a pool change its MAC address and be promiscuous. By default as it is.
          spoofchk:
            type: bool
            description: Have the NIC drop what a VF from a pool sends from another MAC address. By default as it is.
          queues:
            type: int
            description: The queues of a virtio NIC.
  rt_domain_tasks:
    type: str
    description: A task file to run after the hypervisor's reboot and before its domains, as for a virtual switch.
  rt_domain_iommu:
    type: bool
    description: Add the IOMMU boot arguments. By default, when a managed domain has a device passed through.
  rt_domain_kvm_options:
    type: dict
    default: {}
    description: >-
      KVM module options, as module.parameter, added to kvmclock_periodic_sync=0 and no pause-loop exits. Null
      drops one.
    cost: Guests that share a CPU waste more time spinning on locks
    gain: Hardware
  rt_domain_shutdown_timeout:
    type: raw
    default: 5m
    description: How long to wait for guests to shut down. They are never forced.
  rt_domain_boot_timeout:
    type: raw
    default: 15m
    description: How long to wait for the SSH of a guest that was just started.
  rt_domain_uri:
    type: str
    default: qemu:///system
    description: libvirt's URI on the hypervisor.
