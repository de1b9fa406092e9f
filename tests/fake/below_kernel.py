"""The firmware, drivers and guests of a fake machine."""

from .machine import CPU, ORDINARY

TABLES = "sys/firmware/acpi/tables"
CONFIG = f"boot/config-{ORDINARY}"


def make_sound(machine):
    """A hypervisor with one socket, on which every check below the kernel can be made, and none finds a fault."""
    for cpu in range(machine.state["cpus"]):
        machine[f"{CPU}/cpu{cpu}/topology/physical_package_id"] = 0
        for part in ("core", "package"):
            machine[f"{CPU}/cpu{cpu}/thermal_throttle/{part}_throttle_count"] = 0
    machine[f"{CPU}/cpuidle/current_driver"] = "intel_idle"
    add_idle_state(machine, 0, "POLL", 0)
    add_idle_state(machine, 1, "C1", 2)
    machine[f"{TABLES}/FACP"] = machine[f"{TABLES}/DMAR"] = ""
    machine["sys/module/kvm_intel/parameters/enable_apicv"] = "Y"
    machine["sys/module/kvm/parameters/nx_huge_pages"] = "N"
    machine["run/libvirt/qemu/driver.pid"] = 7


def add_idle_state(machine, number, name, latency, disable=0):
    for file, value in {"name": name, "latency": latency, "disable": disable}.items():
        machine[f"{CPU}/cpu0/cpuidle/state{number}/{file}"] = value


def enable_unit(machine, unit):
    machine.add_unit(unit, "[Unit]")
    machine.link(f"etc/systemd/system/multi-user.target.wants/{unit}", f"usr/lib/systemd/system/{unit}")


def start_guest(machine, name, emulator, vcpus, priority=0, pid=7_000_000):
    """A QEMU of libvirt's. `emulator`, and each of `vcpus`, is the list of CPUs that its thread may run on."""
    machine[f"run/libvirt/qemu/{name}.pid"] = pid
    threads = [("qemu-system-x86", emulator, 0), *((f"CPU {at}/KVM", cpus, priority) for at, cpus in enumerate(vcpus))]
    for number, (title, cpus, its_priority) in enumerate(threads, pid):
        fields = ["S", *["0"] * 49]
        fields[23], fields[37], fields[38] = "94811234567168", str(its_priority), str(int(its_priority > 0))
        machine[f"proc/{pid}/task/{number}/stat"] = f"{number} ({title}) {' '.join(fields)}"
        machine[f"proc/{pid}/task/{number}/status"] = f"Uid:\t64055\nCpus_allowed_list:\t{cpus}"
