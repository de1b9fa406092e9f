"""Frequency, idle states, turbo, SMT and PCIe power saving."""

from __future__ import annotations

from collections.abc import Iterator

from ...module_utils._machine.cpus import format_cpus
from ...module_utils._machine.topology import CPU
from ...module_utils._settings.idle import FIRST_STATE, NO_LATENCY
from ...module_utils._settings.model import Setting
from .._options import refuse, within
from .inputs import Inputs
from .settings import sysfs

# The kernel's own. It loads one that is a module only when that is asked for, so a machine may not list them all.
_GOVERNORS = ("performance", "powersave", "schedutil", "ondemand", "conservative", "userspace")


def _idle_latency(inputs: Inputs, cpus: str) -> Iterator[Setting]:
    variable = "rt_power_idle_latency_us"
    latency = inputs.chosen(variable, FIRST_STATE, 0)
    if latency == FIRST_STATE or within(variable, latency, -1, 10**6) >= 0:
        path, why = f"{CPU}/cpu{{cpu}}/power/pm_qos_resume_latency_us", "waking from a deep idle state takes long"
        yield Setting("idle_latency", path, str(latency or NO_LATENCY), why, variable, {"cpus": cpus})


def plan_power(inputs: Inputs) -> Iterator[Setting]:
    options, everywhere = inputs.options, format_cpus(inputs.cpus.usable)
    if not options["rt_power_smt"]:
        why = "give each thread a whole core"
        yield sysfs(
            f"{CPU}/smt/control",
            "off",
            "rt_power_smt",
            why,
            disruptive=True,
            also=["forceoff", "notsupported", "notimplemented"],
        )
    if (governor := options["rt_power_governor"].lower()) != "keep":
        if governor not in (known := dict.fromkeys([*_GOVERNORS, *inputs.machine["governors"]])):
            raise refuse(
                "rt_power_governor", governor, f"there is no such governor. Choose from {', '.join(known)}, keep."
            )
        why = "a change of frequency stalls the CPU"
        path = f"{CPU}/cpu{{cpu}}/cpufreq/scaling_governor"
        yield sysfs(path, governor, "rt_power_governor", why, cpus=everywhere, on_event=True)
    yield from _idle_latency(inputs, inputs.isolated or everywhere)
    if not options["rt_power_turbo"]:
        why = "keep the frequency steady"
        yield sysfs(f"{CPU}/intel_pstate/no_turbo", 1, "rt_power_turbo", why, on_event=True)
        yield sysfs(f"{CPU}/cpufreq/boost", 0, "rt_power_turbo", why, on_event=True)
    if not inputs.chosen("rt_power_aspm", True, inputs.kind == "guest"):
        why = "waking a PCIe link takes long"
        yield sysfs("/sys/module/pcie_aspm/parameters/policy", "performance", "rt_power_aspm", why)
