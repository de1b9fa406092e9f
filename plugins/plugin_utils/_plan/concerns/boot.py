"""Kernel boot arguments."""

from __future__ import annotations

from collections.abc import Iterator

from ....module_utils._machine.kernel import argument_key, argument_matches, join_arguments
from ....module_utils._machine.topology import CPU
from ....module_utils._settings.loaders.detect import MANUAL
from ....module_utils._settings.model import Setting
from ..._options import refuse
from ..input.arguments import huge_pages_kib
from ..input.sizes import spare_kib
from ..model import Caution, Concern, Inputs, Planned
from ..resolve.command_line import boot_arguments, isolating_arguments
from ..resolve.loader import has_trial, loader_options, manual_advice
from ..settings import setting

# COMMAND_LINE_SIZE, which counts the final NUL. The kernel silently drops what lies beyond it.
_LINE_LIMITS = {"armv7l": 1024, "armv6l": 1024, "riscv64": 1024, "s390x": 896}
# The loader adds BOOT_IMAGE= with the kernel's path.
_LOADER_SHARE = 80
# At most what a trial boot adds.
_TRIAL_SHARE = 250
_CLOCKSOURCE = "/sys/devices/system/clocksource/clocksource0/current_clocksource"
# By boot argument: the file that shows its effect, and the kernel option that it needs.
_PROOFS = {
    "isolcpus": (f"{CPU}/isolated", "CONFIG_CPU_ISOLATION"),
    "nohz_full": (f"{CPU}/nohz_full", "CONFIG_NO_HZ_FULL"),
}


def _check_arguments_fit(inputs: Inputs, add: list[str], remove: list[str]) -> None:
    """Refuse a kernel command line that is too long, or that reserves more huge pages than memory allows."""
    foreign = [one for one in inputs.boot["arguments"] if one not in add and not argument_matches(one, remove)]
    length = len(join_arguments(foreign + add)) + _LOADER_SHARE + (0 if has_trial(inputs) is False else _TRIAL_SHARE)
    if length >= (limit := _LINE_LIMITS.get(inputs.machine["architecture"], 2048)):
        variable = "rt_boot_extra_args" if inputs.options["rt_boot_extra_args"] else "rt_isolated_cpus"
        problem = f"the command line would be too long: {length} characters, where this kernel takes {limit - 1}."
        raise refuse(variable, inputs.options[variable], f"{problem} Use fewer arguments, or ranges of CPUs.")
    memory = inputs.machine["memory_kib"]
    pages = huge_pages_kib(add)
    if memory and pages > spare_kib(memory):
        problem = (
            f"the huge pages take {pages // 1024} MiB, and this machine can spare {spare_kib(memory) // 1024} MiB."
        )
        raise refuse("rt_boot_extra_args", inputs.options["rt_boot_extra_args"], f"{problem} Ask for fewer.")


def _isolation_proofs(inputs: Inputs) -> Iterator[Setting]:
    """Yield read-only settings that check in sysfs that isolcpus and nohz_full took effect."""
    variable = "rt_isolated_cpus"
    for argument in isolating_arguments(inputs):
        if (key := argument_key(argument)) in _PROOFS:
            path, config = _PROOFS[key]
            why = f"prove that {key} took effect"
            # sysfs lists only the CPUs that have lost their load balancer.
            cpus = "none" if key == "isolcpus" and "domain" not in argument else inputs.isolated
            yield setting("effect", path, cpus, variable=variable, why=why, argument=argument, config=config)


def plan_boot(inputs: Inputs) -> Planned:
    loader = loader_options(inputs)
    add, remove = boot_arguments(inputs)
    _check_arguments_fit(inputs, add, remove)
    if inputs.chosen("rt_boot_idle_poll", False, True) and any(len(core) > 1 for core in inputs.cpus.cores):
        yield Caution("a polling CPU slows its SMT sibling. Consider rt_power_smt: false")
    if inputs.is_node and inputs.cpus.isolated and inputs.options["rt_isolation"] == "boot":
        yield Caution("with rt_isolation: boot, each thread of a pod stays on the CPU where it starts. Use kubernetes")
    if inputs.boot["breaks_kexec"]:
        yield Caution(
            "this boot has rdinit=/quietcore/init from an earlier release's trial. kdump and kexec copy it and cannot "
            "start with it, so a crash leaves no dump until the host has been rebooted"
        )
    if add or remove:
        advice = manual_advice(inputs, add, remove) if loader["loader"] == MANUAL else ""
        yield Setting(
            kind="boot",
            target=" ".join(filter(None, (loader["loader"], loader["variable"], "boot arguments"))),
            value=add,
            why="keep the scheduler, ticks, RCU callbacks and interrupts off the isolated CPUs",
            variable="rt_isolated_cpus",
            options={**loader, "remove": remove, "advice": advice},
        )
    yield from _isolation_proofs(inputs)
    if inputs.kind == "guest" and inputs.x86:
        accepted = ["tsc", "kvm-clock", "hyperv_clocksource_tsc_page"] if inputs.kvmclock else ["tsc"]
        why = "reading the clock must not leave the guest"
        yield setting("clocksource", _CLOCKSOURCE, accepted, variable="rt_domains", why=why)


CONCERN = Concern(plan_boot, roles=("rt_boot",))
