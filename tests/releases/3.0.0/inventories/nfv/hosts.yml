---
# Two server models, and no CPU number or PCI address: each host works out its own from where its NIC is.
all:
  vars:
    rt_max_latency_us: 40
    rt_isolated_cpus: auto
rt_hypervisors:
  children:
    one_socket:
      vars:
        nfv_fronthaul_port: enp81s0f0
      hosts:
        edge1:
    two_sockets:
      vars:
        nfv_fronthaul_port: ens2f0np0
      hosts:
        core1:
  vars:
    rt_sriov:
      fronthaul: {pf: "{{ nfv_fronthaul_port }}", vfs: 4}
    # For a DPDK switch, which is yours to set up. rt_result.reserved_cpus has its CPUs.
    rt_reserved:
      cores: 1
      near: fronthaul
      hugepages:
        - {size: 2M, count: 1024}
    rt_irq_pins:
      - {guest: du, queue: 1, vcpus: 1}
    rt_domains:
      - name: du
        host: "{{ inventory_hostname }}-du"
        cpus: auto
        vcpus: 4
        memory: 8G
        invariant_tsc: true
        image: /srv/images/debian-12-generic-amd64.qcow2
        nics:
          - bridge: br0
          - {sriov: fronthaul, vlan: 100, trust: true, spoofchk: false}
        user_data:
          ssh_authorized_keys: "{{ nfv_public_keys | default([]) }}"
rt_guests:
  hosts:
    edge1-du:
    core1-du:
  vars:
    ansible_user: debian
    rt_guest_clock: host
