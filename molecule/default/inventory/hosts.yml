---
all:
  vars:
    ansible_connection: containers.podman.podman
    ansible_python_interpreter: /usr/bin/python3
    rt_report_dir: "{{ inventory_dir }}/../../../.lab/rt-reports"
    rt_allow_reboot: true
    rt_max_latency_us: 70
    rt_verify_duration: 1
# These two hold a fake machine, so their kernel-wide writes happen and can be checked.
faked:
  hosts:
    qc-host:
      rt_boot_extra_args: memmap=4K$0x1000 dyndbg="module foo +p" x=$(id)
    qc-roles:
    qc-kvm:
      rt_allow_guest_restart: true
      rt_domains:
        - {name: existing, cpus: "4,5", kvmclock: false}
  vars:
    rt_fixture_root: /sysroot
    rt_isolated_cpus: 5-7
# This one is what a user's own Molecule test has.
plain:
  hosts:
    qc-plain:
      rt_isolated_cpus: 1
      rt_network_interfaces:
        - name: eth1
          rps_cpus: 0
# Each is a fake machine that only the role of its name has touched.
alone:
  hosts:
    alone_rt_kernel:
    alone_rt_boot:
    alone_rt_power:
    alone_rt_scheduler:
    alone_rt_irq:
    alone_rt_network:
    alone_rt_clock:
    alone_rt_kubelet:
    alone_rt_workload:
      rt_workload_groups: [{name: realtime}]
    alone_rt_memory:
  vars:
    ansible_connection: local
    role_to_run: "{{ inventory_hostname | replace('alone_', '') }}"
    rt_fixture_root: "{{ (inventory_dir + '/../../../.lab/alone/' + role_to_run) | realpath }}"
    rt_isolated_cpus: 5-7
