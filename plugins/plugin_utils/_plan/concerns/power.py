"""Frequency, idle states, turbo, SMT, PCIe power saving, and the driver that counts SMIs."""

from __future__ import annotations

from collections.abc import Iterator

from ....module_utils._machine.cpus import format_cpus
from ....module_utils._machine.topology import CPU
from ....module_utils._settings.knobs.idle import FIRST_STATE, NO_LATENCY
from ....module_utils._settings.model import Setting
from ..._options import refuse, within
from ..model import Concern, Inputs, Planned
from ..settings import file, setting, sysfs

# The kernel's own. It loads one that is a module only when that is asked for, so a machine may not list them all.
_GOVERNORS = ("performance", "powersave", "schedutil", "ondemand", "conservative", "userspace")
_FIRMWARE_HAS_ASPM = (
    "the firmware, or pcie_aspm=off, keeps PCIe power saving from the kernel. Switch ASPM off in the firmware's setup"
)


def _smt_off() -> Setting:
    options = {"disruptive": True, "also": ["forceoff", "notsupported", "notimplemented"]}
    return sysfs(f"{CPU}/smt/control", "off", variable="rt_power_smt", why="give each thread a whole core", **options)


def _frequency_governor(inputs: Inputs, governor: str) -> Setting:
    if governor not in (known := dict.fromkeys([*_GOVERNORS, *inputs.machine["governors"]])):
        raise refuse("rt_power_governor", governor, f"there is no such governor. Choose from {', '.join(known)}, keep.")
    why = "set the frequency governor, since a change of speed stalls a CPU"
    path = f"{CPU}/cpu{{cpu}}/cpufreq/scaling_governor"
    cpus = format_cpus(inputs.cpus.usable)
    return sysfs(path, governor, variable="rt_power_governor", why=why, cpus=cpus, on_event=True)


def _idle_latency(inputs: Inputs) -> Iterator[Setting]:
    """Yield the limit on a CPU's wake-up latency: for the isolated CPUs, or for all CPUs if none is isolated."""
    variable = "rt_power_idle_latency_us"
    latency = inputs.chosen(variable, FIRST_STATE, 0)
    if latency == FIRST_STATE or within(variable, latency, low=-1, high=10**6) >= 0:
        path = f"{CPU}/cpu{{cpu}}/power/pm_qos_resume_latency_us"
        why = "keep out of deep idle states, which are slow to wake from"
        cpus = inputs.isolated or format_cpus(inputs.cpus.usable)
        yield setting("idle_latency", path, str(latency or NO_LATENCY), variable=variable, why=why, cpus=cpus)


def _turbo_off() -> Iterator[Setting]:
    why = "keep the frequency steady"
    intel, others = f"{CPU}/intel_pstate/no_turbo", f"{CPU}/cpufreq/boost"
    yield sysfs(intel, 1, variable="rt_power_turbo", why=why, on_event=True, or_else=others)
    yield sysfs(others, 0, variable="rt_power_turbo", why=why, on_event=True, or_else=intel)


def _smi_counter(inputs: Inputs) -> Iterator[Setting]:
    """Yield the file that loads the msr module, on an Intel machine that is neither a guest nor a container."""
    machine = inputs.machine
    is_virtual = inputs.kind == "guest" or "hypervisor" in machine["cpu_flags"] or machine["container"]
    is_switched_off = "msr" in (name.strip().removesuffix(".ko") for name in inputs.options["rt_workload_drivers_off"])
    if machine["cpu_vendor"] == "GenuineIntel" and inputs.systemd and not is_virtual and not is_switched_off:
        why = "let a measurement count SMIs, which stop every CPU"
        module = "kernel/arch/x86/kernel/msr"
        yield file("/etc/modules-load.d/quietcore-msr.conf", "msr\n", "rt_power_count_smis", why, module=module)


def plan_power(inputs: Inputs) -> Planned:
    options = inputs.options
    if not options["rt_power_smt"]:
        yield _smt_off()
    if (governor := options["rt_power_governor"].lower()) != "keep":
        yield _frequency_governor(inputs, governor)
    yield from _idle_latency(inputs)
    if not options["rt_power_turbo"]:
        yield from _turbo_off()
    if not inputs.chosen("rt_power_aspm", True, inputs.kind == "guest"):
        path = "/sys/module/pcie_aspm/parameters/policy"
        why = "keep PCIe links awake"
        yield sysfs(path, "performance", variable="rt_power_aspm", why=why, if_denied=_FIRMWARE_HAS_ASPM)
    if options["rt_power_count_smis"]:
        yield from _smi_counter(inputs)


CONCERN = Concern(plan_power, roles=("rt_power",))
