"""`make example`: builds an invented server in a folder, and saves it with the playbook capture as the example."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from fake.machine import CPU, ORDINARY, REALTIME, FakeMachine, mask
from lab import plays
from lab.places import PROJECT

HOST = "example-server"
ARCHIVE = PROJECT / "playbooks/files/example-server.tar.gz"
CORES = 16
CPUS = range(2 * CORES)
# Its administrator has left out CPU 31, the sibling of 15, and has stopped the tick on the first threads only.
ARGUMENTS = "quiet isolcpus=2-7,10-15,18-23,26-30 nohz_full=2-7,10-15 rcu_nocbs=2-7,10-15,18-23,26-30 skew_tick=1"
HOUSEKEEPING = (0, 1, 8, 9, 16, 17, 24, 25)
# By interface: its PCI address, NUMA node, driver, and the CPU of each queue's interrupt.
PORTS = {
    "eno1": ("0000:04:00.0", 0, "igb", (0, 1, 16, 17)),
    "ens2f0": ("0000:98:00.0", 1, "ice", (8, 9, 24, 25, 10, 11)),
    "ens2f1": ("0000:98:00.1", 1, "ice", (8, 9, 24, 25)),
}
DISK = "0000:65:00.0"
IDLE_STATES = {"POLL": 0, "C1": 1, "C1E": 4, "C6": 170}
RC_LOCAL = """#!/bin/sh
# Latency tuning
echo never > /sys/kernel/mm/transparent_hugepage/enabled
echo 03030303 > /sys/devices/virtual/workqueue/cpumask"""


def add_processors(machine: FakeMachine) -> None:
    """Describe two sockets, with their caches, idle states and frequency driver."""
    machine["proc/cpuinfo"] = (
        "processor\t: 0\nvendor_id\t: GenuineIntel\ncpu family\t: 6\nmodel name\t: Example 8-core processor\n"
        "flags\t\t: lm vmx constant_tsc nonstop_tsc pdpe1gb hwp gfni"
    )
    machine[f"{CPU}/cpuidle/current_driver"] = "intel_idle"
    for cpu in CPUS:
        socket, folder = cpu % CORES // 8, f"{CPU}/cpu{cpu}"
        files = {
            "topology/physical_package_id": socket,
            "cache/index3/level": 3,
            "cache/index3/id": socket,
            "cache/index3/shared_cpu_list": ("0-7,16-23", "8-15,24-31")[socket],
            "cpufreq/scaling_driver": "intel_pstate",
            "cpufreq/scaling_available_governors": "performance powersave",
            "thermal_throttle/core_throttle_count": 0,
            "thermal_throttle/package_throttle_count": 0,
        }
        for number, (name, latency) in enumerate(IDLE_STATES.items()):
            state = f"cpuidle/state{number}"
            files |= {f"{state}/name": name, f"{state}/latency": latency, f"{state}/disable": 0}
        for name, value in files.items():
            machine[f"{folder}/{name}"] = value


def add_board(machine: FakeMachine) -> None:
    """Describe the firmware, the IOMMU, and the BMC's and the NIC's noisy drivers."""
    names = {"sys_vendor": "Example", "product_name": "Invented 2S", "bios_vendor": "Example", "bios_version": "1.4.2"}
    for name, value in names.items():
        machine[f"sys/class/dmi/id/{name}"] = value
    machine["sys/firmware/acpi/tables/FACP"] = machine["sys/firmware/acpi/tables/DMAR"] = ""
    machine["sys/class/iommu/dmar0/uevent"] = ""
    for module in ("mgag200", "irdma"):
        machine[f"sys/module/{module}/initstate"] = "live"


def add_devices(machine: FakeMachine) -> None:
    """Add the NICs and the NVMe disk, and route each of their interrupts to one CPU."""
    queues = {DISK: {f"nvme0q{queue}": cpu for queue, cpu in enumerate((0, *HOUSEKEEPING))}}
    machine[f"sys/bus/pci/devices/{DISK}/numa_node"] = 0
    for index, (name, (address, node, driver, cpus)) in enumerate(PORTS.items(), 2):
        device = f"sys/bus/pci/devices/{address}"
        machine[f"{device}/numa_node"] = node
        machine[f"sys/bus/pci/drivers/{driver}/bind"] = ""
        for file, value in {"address": f"02:00:00:00:00:0{index}", "mtu": 1500, "flags": "0x1003"}.items():
            machine[f"{device}/net/{name}/{file}"] = value
        machine.link(f"{device}/driver", f"sys/bus/pci/drivers/{driver}")
        machine.link(f"{device}/net/{name}/device", device)
        machine.link(f"sys/class/net/{name}", f"{device}/net/{name}")
        queues[address] = {f"{name}-TxRx-{queue}": cpu for queue, cpu in enumerate(cpus)}
    irqs = dict(enumerate(((address, *one) for address in queues for one in queues[address].items()), 120))
    counts = {number: {cpu: 1000 * number} for number, (_address, _name, cpu) in irqs.items()}
    machine.set_irqs({number: name for number, (_address, name, _cpu) in irqs.items()}, counts)
    for number, (address, _name, cpu) in irqs.items():
        machine[f"sys/bus/pci/devices/{address}/msi_irqs/{number}"] = "msix"
        machine[f"proc/irq/{number}/smp_affinity_list"] = machine[f"proc/irq/{number}/effective_affinity_list"] = cpu


def tune_by_hand(machine: FakeMachine) -> None:
    """Add the administrator's script and sysctl file, and the values that they have set."""
    machine["etc/rc.local"] = RC_LOCAL
    machine["sys/kernel/mm/transparent_hugepage/enabled"] = "always madvise [never]"
    machine["sys/devices/virtual/workqueue/cpumask"] = mask(HOUSEKEEPING)
    sysctls = {"kernel.sched_rt_runtime_us": -1, "kernel.nmi_watchdog": 0, "vm.stat_interval": 10}
    machine["etc/sysctl.d/90-latency.conf"] = "\n".join(f"{name} = {value}" for name, value in sysctls.items())
    for name, value in {**sysctls, "kernel.numa_balancing": 1}.items():
        machine[f"proc/sys/{name.replace('.', '/')}"] = value
    machine["sys/kernel/mm/ksm/run"] = 0


def build(root: Path) -> FakeMachine:
    """Build the server in a folder: Debian 12 on an RT kernel, half tuned by hand."""
    machine = FakeMachine(root).create(cpus=len(CPUS), threads=2, nodes=2, irqs={}, realtime=True)
    machine["etc/os-release"] = 'ID=debian\nVERSION_ID="12"'
    machine["etc/fstab"] = "/dev/nvme0n1p2 / ext4 defaults 0 1\n/swapfile none swap sw 0 0"
    machine["etc/default/grub"] = f'GRUB_DEFAULT=0\nGRUB_CMDLINE_LINUX_DEFAULT="{ARGUMENTS}"\nGRUB_CMDLINE_LINUX=""'
    for name in ("vmlinuz", "initrd.img", "config"):
        del machine[f"boot/{name}-{ORDINARY}"]
    machine.use_loader("grub")
    assert machine["proc/sys/kernel/osrelease"] == REALTIME
    timer = "fwupd-refresh.timer"
    machine.add_unit(timer, "[Timer]")
    machine.link(f"etc/systemd/system/timers.target.wants/{timer}", f"usr/lib/systemd/system/{timer}")
    for add in (add_processors, add_board, add_devices, tune_by_hand):
        add(machine)
    return machine


def capture(folder: Path) -> Path:
    """Build the server in a folder, run the playbook capture on it, and return the archive's path."""
    machine = build(folder / "root")
    (folder / "hosts.ini").write_text(f"[rt_hosts]\n{HOST} {plays.LOCAL}")
    played = plays.play("capture", folder / "hosts.ini", cwd=folder, rt_fixture_root=machine.root)
    assert played.status == 0, played.output
    return folder / "rt-reports" / HOST / "machine.tar.gz"


if __name__ == "__main__":
    with TemporaryDirectory() as temporary:
        ARCHIVE.parent.mkdir(exist_ok=True)
        shutil.copyfile(capture(Path(temporary)), ARCHIVE)
