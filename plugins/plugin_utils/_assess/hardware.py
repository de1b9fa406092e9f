"""The checks below the kernel's knobs: firmware, heat, noisy drivers and daemons, the kernel's build, and KVM."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from dataclasses import replace

from ...module_utils._engine.survey.below_kernel import FIRMWARE_TIMER, SPEED_DAEMONS, BelowKernel
from ...module_utils._machine.cpus import format_cpus, kernel_cpus
from ...module_utils._machine.facts import Machine
from ...module_utils._machine.topology import X86
from ...module_utils._settings.values import summarise
from .model import Checked, Fault, Fine, NotChecked, Severity

_UNREAD = "it could not be read. Run as root on the host itself, or make a new capture as root"
_VIRTUAL_BOARD = re.compile(r"QEMU|KVM|dummy-virt|VMware|Virtual Machine")
# These have several dies in a socket, each with memory of its own, and no setting makes them one node.
_SEVERAL_DIES = re.compile(r"Opteron|EPYC [37]\d\d1|Threadripper [12]\d{3}|Platinum 92|Hygon")
_DRIVERS = {
    "mgag200": (
        "This video driver of the BMC delays CPUs by 40 to 80 us, also those that do not run it",
        "If the initramfs loads it, also add modprobe.blacklist=mgag200 to rt_boot_extra_args",
    ),
    "irdma": (
        "This RDMA driver of Intel's NICs takes so many interrupts that the housekeeping CPUs may not hold them all",
        "Keep it if this host uses RDMA",
    ),
}
_MGAG200_WORKAROUNDS = {"DRM_MGAG200_DISABLE_WRITECOMBINE", "DRM_MGAG200_IOBURST_WORKAROUND"}
_HEAVY_DEBUGGING = ("LOCKDEP", "KASAN_GENERIC", "KASAN_SW_TAGS", "KCSAN", "KMSAN", "DEBUG_OBJECTS", "SLUB_DEBUG_ON")
_LIGHT_DEBUGGING = ("DEBUG_PREEMPT", "IRQSOFF_TRACER", "PREEMPT_TRACER")


def is_virtual_machine(machine: Machine) -> bool:
    """Tell whether a machine is virtual. Only x86 has a CPU flag for that, so the board's name counts too."""
    return "hypervisor" in machine["cpu_flags"] or bool(_VIRTUAL_BOARD.search(machine["hardware"]["board"]))


def check_hardware(machine: Machine, below: BelowKernel, isolated: Collection[int]) -> Iterator[Checked]:
    """Yield the result of each check below the kernel that applies to this kind of machine."""
    is_x86 = machine["architecture"] in X86
    is_virtual = is_virtual_machine(machine)
    if is_x86 and not is_virtual:
        yield from (_idle_states(below), _speed(below), _numa(machine, below), _iommu(machine, below))
    if is_x86:
        yield _firmware_timer(below)
    if not is_virtual:
        yield from (_heat(below), _speed_daemons(below))
    yield from (_driver(name, below) for name in _DRIVERS)
    yield from (_debugging(below), _group_scheduling(machine, below))
    if below["has_libvirt"]:
        yield from _guest_pins(below, set(isolated))
        yield _guest_hardware(below)
    if below["has_libvirt"] and is_x86 and not is_virtual:
        yield from _kvm(machine, below)


def _in_firmware(dell: str, hpe: str) -> str:
    return f"In the firmware's setup, set {dell} (Dell), or {hpe} (HPE)"


def _idle_states(below: BelowKernel) -> Checked:
    name = "firmware-idle-states"
    if (states := below["deep_idle_states"]) is None:
        return NotChecked(name, "the firmware's idle states", _UNREAD)
    limit = below["knobs"]["idle_limit"] or ""
    if not states or limit == "n/a" or (limit.isdigit() and 0 < int(limit) < min(states.values())):
        return Fine(name)
    what = f"The CPUs are offered deep idle states: {', '.join(f'{one} ({us} us)' for one, us in states.items())}"
    why = "A CPU with no idle limit of its own, such as one that runs the interrupts, takes that long to wake"
    fix = _in_firmware(
        "ProcCStates and ProcC1E to Disabled", "MinProcIdlePower to NoCStates and MinProcIdlePkgState to NoState"
    )
    if below["knobs"]["idle_driver"] == "intel_idle":
        fix += ". If intel_idle still offers them, boot with intel_idle.max_cstate=1"
    variable = "rt_power_housekeeping_idle_latency_us"
    return Fault(name, "low", what, why, f"{fix}. Or keep the housekeeping CPUs out of them with {variable}", variable)


def _speed(below: BelowKernel) -> Checked:
    name = "firmware-speed"
    governor, driver = below["knobs"]["governor"], below["knobs"]["speed_driver"]
    if governor is None:
        return NotChecked(name, "who sets the CPUs' speed", _UNREAD)
    # With pcc-cpufreq, Linux only passes a wish on to the firmware.
    if governor and driver != "pcc-cpufreq":
        return Fine(name)
    why = "Linux cannot hold the speed steady, nor see whether the firmware does. Each change of speed stalls a CPU"
    fix = _in_firmware("ProcPwrPerf to MaxPerf or OsDbpm", "PowerRegulator to StaticHighPerf or OsControl")
    fix += ". The first holds the speed, though Linux cannot confirm that. The second leaves it to the governor"
    fix += " and rt_power_frequency_mhz"
    return Fault(name, "low", "No frequency driver of Linux controls the CPUs' speed, so the firmware does", why, fix)


def _numa(machine: Machine, below: BelowKernel) -> Checked:
    name = "firmware-numa"
    nodes, sockets = len(machine["numa_nodes"]), below["sockets"]
    if sockets is None:
        return NotChecked(name, "NUMA nodes for each socket", _UNREAD)
    if nodes <= sockets or _SEVERAL_DIES.search(machine["cpu_model"]):
        return Fine(name)
    if machine["cpu_vendor"] == "AuthenticAMD":
        fix = _in_firmware(
            "NumaNodesPerSocket to 1 and CcxAsNumaDomain to Disabled",
            "NumaMemoryDomainsPerSocket to OneMemoryDomainPerSocket and LastLevelCacheAsNUMANode to Disabled",
        )
    else:
        fix = _in_firmware("SubNumaCluster to Disabled", "SubNumaClustering to Disabled")
    what = f"The firmware makes {nodes} NUMA nodes of {sockets} socket{'s' * (sockets > 1)}"
    why = "Each node has only a part of its socket's CPUs and memory, so a workload and its NIC seldom fit in one"
    return Fault(name, "low", what, why, fix)


def _iommu(machine: Machine, below: BelowKernel) -> Checked:
    name = "firmware-iommu"
    if below["iommu"] is None:
        return NotChecked(name, "the IOMMU", _UNREAD)
    # Linux switches it on by a boot argument, which `tune` adds as soon as a guest has a device.
    if below["iommu"] != "off in the firmware":
        return Fine(name)
    dell, hpe = (
        ("IommuSupport", "ProcAmdIoVt")
        if machine["cpu_vendor"] == "AuthenticAMD"
        else ("ProcVirtualization", "IntelProcVtd")
    )
    fix = _in_firmware(f"{dell} to Enabled", f"{hpe} to Enabled") + ". HPE's WorkloadProfile=LowLatency forces it off"
    why = "Without an IOMMU, no NIC or VF can be given to a guest, or safely to DPDK"
    return Fault(name, "medium" if below["has_libvirt"] else "low", "The firmware offers no IOMMU", why, fix)


def _heat(below: BelowKernel) -> Checked:
    name = "thermal-throttling"
    if (cpus := below["throttled_cpus"]) is None:
        return NotChecked(name, "thermal throttling", "no count of it was found, and only Intel's CPUs keep one")
    if not cpus:
        return Fine(name)
    what = f"CPU {format_cpus(cpus)} has been slowed down for heat since the boot"
    fix = "Check the fans and the airflow. If the cooling cannot be improved, give up turbo: rt_power_turbo: false"
    fix += ". Or hold the isolated CPUs at a lower speed with rt_power_frequency_mhz"
    return Fault(name, "medium", what, "A hot CPU slows down without warning, so work takes longer", fix)


def _switch_off(
    name: str, severity: Severity, what: str, why: str, variable: str, names: list[str], note: str
) -> Fault:
    """Return a fault whose fix is to add drivers or units to one of the inventory's lists."""
    fix = f"Add {', '.join(names)} to {variable}. {note}".removesuffix(". ")
    return Fault(name, severity, what, why, fix, variable, {variable: names})


def _driver(driver: str, below: BelowKernel) -> Checked:
    name = f"driver-{driver}"
    if below["drivers"] is None:
        return NotChecked(name, f"the driver {driver}", _UNREAD)
    state = below["drivers"].get(driver)
    if not state or (driver == "mgag200" and _MGAG200_WORKAROUNDS.intersection(below["build_options"] or ())):
        return Fine(name)
    what = f"The driver {driver} is {state}"
    why, note = _DRIVERS[driver]
    if state == "built in":
        return Fault(name, "medium", what, why, "Build the kernel without it, or with it as a module")
    fault = _switch_off(name, "medium", what, why, "rt_workload_drivers_off", [driver], note)
    # The host's disks or network may run over RDMA, so switching that off is for the user to decide.
    return replace(fault, suggestion=None) if driver == "irdma" else fault


def _no_units(name: str, what: str) -> NotChecked:
    return NotChecked(
        name, what, "systemd's units cannot be seen: this is a container, another init, or a copy without them"
    )


def _firmware_timer(below: BelowKernel) -> Checked:
    name = "fwupd-refresh"
    if below["units_in_use"] is None:
        return _no_units(name, FIRMWARE_TIMER)
    if FIRMWARE_TIMER not in below["units_in_use"]:
        return Fine(name)
    why = "It starts fwupd, whose calls to the firmware cause SMIs, which stop every CPU"
    note = "Look for firmware updates during maintenance"
    return _switch_off(
        name, "medium", f"{FIRMWARE_TIMER} is on", why, "rt_workload_services_off", [FIRMWARE_TIMER], note
    )


def _speed_daemons(below: BelowKernel) -> Checked:
    name = "speed-daemons"
    if below["units_in_use"] is None:
        return _no_units(name, "daemons that change the CPUs' speed")
    units = [unit for daemon in SPEED_DAEMONS if (unit := f"{daemon}.service") in below["units_in_use"]]
    # With no frequency driver, they have nothing to change.
    if not units or below["knobs"]["governor"] == "":
        return Fine(name)
    if units == ["thermald.service"]:
        why = "It lowers the top speed, and forces idle time on every CPU, as the machine gets warm"
        fix = "If the cooling is ample without it, add thermald.service to rt_workload_services_off"
        return Fault(name, "low", "thermald manages the CPUs' speed", why, fix, "rt_workload_services_off")
    # thermald guards against heat, so switching it off is for the user to decide.
    units = [unit for unit in units if unit != "thermald.service"]
    why = "Such a daemon undoes what rt_power_governor and rt_power_energy_bias have set"
    what = f"The CPUs' speed is managed by {', '.join(units)}"
    return _switch_off(name, "medium", what, why, "rt_workload_services_off", units, "")


def _no_configuration(name: str, what: str) -> NotChecked:
    return NotChecked(name, what, "neither /boot/config-* nor /proc/config.gz gave the running kernel's configuration")


def _debugging(below: BelowKernel) -> Checked:
    name = "kernel-debugging"
    if (options := below["build_options"]) is None:
        return _no_configuration(name, "the kernel's debugging options")
    if not (found := [one for one in (*_HEAVY_DEBUGGING, *_LIGHT_DEBUGGING) if one in options]):
        return Fine(name)
    what = f"The kernel is built with {', '.join(f'CONFIG_{one}' for one in found)}"
    why = "That adds work to the kernel's hottest paths, also while interrupts are off"
    fix = "Boot a kernel without these options, such as your distribution's real-time kernel"
    return Fault(name, "high" if found[0] in _HEAVY_DEBUGGING else "low", what, why, fix)


def _group_scheduling(machine: Machine, below: BelowKernel) -> Checked:
    name = "kernel-rt-group-scheduling"
    if (options := below["build_options"]) is None:
        return _no_configuration(name, "RT group scheduling")
    arguments = dict(one.split("=", 1) for one in machine["kernel"]["cmdline"] if "=" in one)
    switch = arguments.get("rt_group_sched", "0" if "RT_GROUP_SCHED_DEFAULT_DISABLED" in options else "1")
    if "RT_GROUP_SCHED" not in options or switch == "0":
        return Fine(name)
    what = "The kernel is built with CONFIG_RT_GROUP_SCHED"
    fix = "Boot a kernel without it, or from Linux 6.16 with rt_group_sched=0"
    if below["knobs"]["rt_runtime"] == "-1":
        return Fault(name, "low", what, "A real-time thread cannot be moved into a cgroup that limits CPU time", fix)
    why = "It refuses real-time priorities outside the root cgroup, so to most services and containers"
    return Fault(name, "medium", what, why, f"{fix}. Switching RT throttling off, as tune does, lifts that refusal")


def _kvm(machine: Machine, below: BelowKernel) -> Iterator[Checked]:
    """Yield the checks of a hypervisor's CPU: its virtualisation, its interrupts for guests, and nx_huge_pages."""
    knobs = below["knobs"]
    if not {"vmx", "svm"}.intersection(machine["cpu_flags"]):
        fix = _in_firmware("ProcVirtualization to Enabled", "ProcVirtualization to Enabled")
        fix += ". HPE's WorkloadProfile=LowLatency forces it off"
        what = "libvirt is set up, but the CPU offers no virtualisation"
        yield Fault("firmware-virtualisation", "medium", what, "Guests can only be emulated", fix)
        return
    yield Fine("firmware-virtualisation")
    is_amd = "svm" in machine["cpu_flags"]
    feature, module, option = ("AVIC", "kvm_amd", "avic") if is_amd else ("APICv", "kvm_intel", "enable_apicv")
    variable = "rt_domain_kvm_options"
    if not knobs[option]:
        yield NotChecked("kvm-apicv", feature, f"{module} is not loaded, or its options were not read")
    elif knobs[option] in ("N", "0"):
        why = "Each interrupt for a guest then makes its vCPU exit to the hypervisor"
        fix = f"If the CPU has {feature}, set {module}.{option}: 1 in {variable}"
        yield Fault(
            "kvm-apicv", "low", f"{feature} is off", why, fix + ". Zen 1 and 2 have an erratum in it" * is_amd, variable
        )
    else:
        yield Fine("kvm-apicv")
    if not knobs["nx_huge_pages"]:
        yield NotChecked("kvm-nx-huge-pages", "KVM's nx_huge_pages", "kvm is not loaded, or its options were not read")
    elif knobs["nx_huge_pages"] == "Y":
        why = "Splitting a huge page stalls a vCPU for about 100 us"
        fix = (
            f"This CPU does not need that mitigation: set kvm.nx_huge_pages: 0 in {variable}"
            if knobs["itlb_multihit"] == "Not affected"
            else "Keep it unless you trust every guest's kernel: without this mitigation of iTLB multihit, a guest can "
            f"crash the host. Only then set kvm.nx_huge_pages: 0 in {variable}"
        )
        yield Fault("kvm-nx-huge-pages", "low", "KVM splits the huge pages that guests execute", why, fix, variable)
    else:
        yield Fine("kvm-nx-huge-pages")


def _guest_hardware(below: BelowKernel) -> Checked:
    name = "guest-hardware"
    if (advice := below["hardware_advice"]) is None:
        return NotChecked(name, "the guests' virtual hardware", _UNREAD)
    if not (edits := {guest: ", ".join(its) for guest, its in advice.items() if its}):
        return Fine(name)
    what = f"{summarise(edits)}: the virtual hardware is not that of a real-time guest"
    why = "A guest that is told of many sockets or of made-up caches places its work badly, and devices cause exits"
    steps = ". ".join(f"With virsh edit {guest}: {its}" for guest, its in edits.items())
    return Fault(name, "low", what, why, f"{steps}. Keep what a guest needs. tune makes none of these edits")


def _guest_pins(below: BelowKernel, isolated: set[int]) -> Iterator[Checked]:
    """Yield whether running guests' vCPUs float on isolated CPUs, and whether their other threads disturb those."""
    if (guests := below["guests"]) is None:
        yield NotChecked("guest-vcpu-pins", "the pins of the guests' vCPUs", _UNREAD)
        yield NotChecked("guest-emulator-pins", "the pins of the guests' emulator threads", _UNREAD)
        return
    # A PID file with no vCPU is a helper's, such as virtiofsd's.
    guests = {name: threads for name, threads in guests.items() if any(one["is_vcpu"] for one in threads)}
    threads = [(name, one, kernel_cpus(one["cpus"])) for name, its_threads in guests.items() for one in its_threads]
    vcpus = [(name, one["is_realtime"], cpus) for name, one, cpus in threads if one["is_vcpu"]]
    if floating := {name for name, is_realtime, cpus in vcpus if len(cpus) > 1 and (is_realtime or cpus & isolated)}:
        what = f"{summarise(sorted(floating))}: vCPUs that are real-time, or may run on isolated CPUs, are not pinned"
        why = "The kernel does not balance isolated CPUs, so such vCPUs can pile up on one, or on another guest's"
        fix = "Give each vCPU a CPU of its own: by cpus in rt_domains, or by <vcpupin>."
        yield Fault("guest-vcpu-pins", "high", what, why, fix, "rt_domains")
    else:
        yield Fine("guest-vcpu-pins")
    realtime = {cpu for _name, is_realtime, cpus in vcpus if is_realtime and len(cpus) == 1 for cpu in cpus}
    # An emulator that is held to isolated CPUs with no real-time vCPU was put there on purpose.
    if misplaced := {
        name
        for name, one, cpus in threads
        if not one["is_vcpu"] and (cpus & realtime or set() < cpus & isolated < cpus)
    }:
        what = f"{summarise(sorted(misplaced))}: QEMU's own threads may run on isolated CPUs, or beside real-time vCPUs"
        why = "They disturb what runs there, and behind a real-time vCPU they starve, which hangs their guest"
        fix = "Pin them to housekeeping CPUs: by emulator_cpus in rt_domains, or by <emulatorpin> and <iothreadpin>."
        yield Fault("guest-emulator-pins", "high", what, why, fix, "rt_domains")
    else:
        yield Fine("guest-emulator-pins")
