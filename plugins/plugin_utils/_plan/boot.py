"""Kernel boot arguments."""

from __future__ import annotations

from collections.abc import Iterator

from ...module_utils._machine.kernel import argument_key, argument_matches, join_arguments, version_key
from ...module_utils._machine.topology import CPU
from ...module_utils._settings.loaders.detect import MANUAL
from ...module_utils._settings.model import Setting
from .._options import refuse
from .arguments import extra_arguments, huge_pages_kib, removed_arguments
from .chain import plan_clocksource
from .inputs import Inputs
from .kvm import iommu_arguments
from .loader import loader_options, manual_advice, no_trial
from .sizes import spare_kib

# COMMAND_LINE_SIZE, which counts the final NUL. The kernel silently drops what lies beyond it.
_LINE_LIMITS = {"armv7l": 1024, "armv6l": 1024, "riscv64": 1024, "s390x": 896}
# The loader adds BOOT_IMAGE= with the kernel's path.
_LOADER_SHARE = 80
# At most what a trial boot adds.
_TRIAL_SHARE = 150
_PSTATE = {"GenuineIntel": "intel_pstate=disable", "AuthenticAMD": "amd_pstate=disable"}
_CPU_LISTS = {"isolcpus", "nohz_full", "rcu_nocbs", "irqaffinity"}


def _isolation(inputs: Inputs) -> Iterator[str]:
    if not inputs.cpus.isolated or inputs.options["rt_isolation"] != "boot":
        return
    # A kernel before 5.6 throws the whole argument away over the flag that it does not know.
    old = version_key(inputs.machine["kernel"]["release"] or "9.9")[:2] < [5, 6]
    yield f"isolcpus={'' if old else 'managed_irq,'}domain,{inputs.isolated}"
    if inputs.options["rt_boot_nohz_full"]:
        yield f"nohz_full={inputs.isolated}"
    yield f"rcu_nocbs={inputs.isolated}"
    yield f"irqaffinity={inputs.housekeeping}"
    yield "skew_tick=1"
    # systemd-oomd does not start without pressure accounting.
    if not inputs.machine["oomd"]:
        yield "psi=0"


def _hardware(inputs: Inputs) -> Iterator[str]:
    machine, guest = inputs.machine, inputs.kind == "guest"
    # Whoever isolates without boot arguments wants no reboot, so the standard profile then asks for none.
    sparing = guest or inputs.options["rt_isolation"] != "boot"
    if inputs.x86 and (mce := inputs.chosen("rt_boot_mce", "keep" if sparing else "ignore_ce", "off")) != "keep":
        yield f"mce={mce}"
    if inputs.chosen("rt_boot_idle_poll", False, True):
        if inputs.x86:
            yield from ["idle=poll"] if guest else ["idle=poll", "processor.max_cstate=1"]
        elif machine["architecture"].startswith(("arm", "aarch64")):
            yield "nohlt"
        if any(len(core) > 1 for core in inputs.cpus.cores):
            inputs.warnings.append("a polling CPU slows its SMT sibling. Consider rt_power_smt: false")
    # From Ice Lake on, firmware may switch HWP on and offer no ACPI P-states: the argument is then ignored, or leaves
    # no driver at all. GFNI came with that generation.
    needs_pstate = machine["cpu_vendor"] == "GenuineIntel" and {"hwp", "gfni"} <= set(machine["cpu_flags"])
    if (
        not inputs.chosen("rt_boot_pstate", True, guest or needs_pstate)
        and inputs.x86
        and machine["cpu_vendor"] in _PSTATE
    ):
        yield _PSTATE[machine["cpu_vendor"]]
    if not inputs.chosen("rt_power_aspm", True, guest):
        yield "pcie_aspm.policy=performance"
    steady = not sparing and {"constant_tsc", "nonstop_tsc"} <= set(machine["cpu_flags"])
    if inputs.x86 and (tsc := inputs.chosen("rt_boot_tsc", "nowatchdog" if steady else "keep", "reliable")) != "keep":
        yield f"tsc={tsc}"


def boot_arguments(inputs: Inputs) -> tuple[list[str], list[str]]:
    """The arguments to add, and those to take out of the existing line first."""
    extra = extra_arguments(inputs.options["rt_boot_extra_args"])
    removed = removed_arguments(inputs.options["rt_boot_remove_args"])
    isolation = list(_isolation(inputs))
    if clash := [
        one for one in extra + removed if argument_key(one) in _CPU_LISTS.intersection(map(argument_key, isolation))
    ]:
        variable = "rt_boot_extra_args" if clash[0] in extra else "rt_boot_remove_args"
        raise refuse(variable, clash[0], "rt_isolated_cpus decides this argument. Take it off this list.")
    theirs = [*map(argument_key, extra), *removed]
    ours = [
        one for one in [*isolation, *_hardware(inputs), *iommu_arguments(inputs)] if not argument_matches(one, theirs)
    ]
    # Of two isolcpus= the first wins, so ours replace any that are there.
    return ours + extra, sorted({*(one.partition("=")[0] for one in ours), *removed})


def _check(inputs: Inputs, add: list[str], remove: list[str]) -> None:
    foreign = [one for one in inputs.boot["arguments"] if one not in add and not argument_matches(one, remove)]
    length = len(join_arguments(foreign + add)) + _LOADER_SHARE + (0 if no_trial(inputs) else _TRIAL_SHARE)
    if length >= (limit := _LINE_LIMITS.get(inputs.machine["architecture"], 2048)):
        variable = "rt_boot_extra_args" if inputs.options["rt_boot_extra_args"] else "rt_isolated_cpus"
        problem = f"the command line would be too long: {length} characters, where this kernel takes {limit - 1}."
        raise refuse(variable, inputs.options[variable], f"{problem} Use fewer arguments, or ranges of CPUs.")
    memory, pages = inputs.machine["memory_kib"], huge_pages_kib(add)
    if memory and pages > spare_kib(memory):
        problem = (
            f"the huge pages take {pages // 1024} MiB, and this machine can spare {spare_kib(memory) // 1024} MiB."
        )
        raise refuse("rt_boot_extra_args", inputs.options["rt_boot_extra_args"], f"{problem} Ask for fewer.")


def plan_boot(inputs: Inputs) -> Iterator[Setting]:
    loader, (add, remove) = loader_options(inputs), boot_arguments(inputs)
    _check(inputs, add, remove)
    if add or remove:
        why = "keep the scheduler, ticks, RCU callbacks and interrupts off the isolated CPUs"
        advice = manual_advice(inputs, add, remove) if loader["loader"] == MANUAL else ""
        target = " ".join(filter(None, (loader["loader"], loader["variable"], "boot arguments")))
        yield Setting("boot", target, add, why, "rt_isolated_cpus", {**loader, "remove": remove, "advice": advice})
    for key, name, config in (
        ("isolcpus", "isolated", "CONFIG_CPU_ISOLATION"),
        ("nohz_full", "nohz_full", "CONFIG_NO_HZ_FULL"),
    ):
        for argument in (one for one in _isolation(inputs) if argument_key(one) == key):
            options = {"argument": argument, "config": config}
            yield Setting(
                "effect", f"{CPU}/{name}", inputs.isolated, f"prove that {key} took effect", "rt_isolated_cpus", options
            )
    yield from plan_clocksource(inputs)
