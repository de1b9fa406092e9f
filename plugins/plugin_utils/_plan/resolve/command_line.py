"""The kernel arguments that the variables and the profile ask for."""

from __future__ import annotations

from collections.abc import Iterator

from ....module_utils._machine.kernel import argument_key, argument_matches
from ..._options import refuse
from ..input.arguments import extra_arguments, removed_arguments
from ..model import AT_BOOT, Inputs
from .guests.devices import draws_on_hostdev_network
from .next_kernel import next_kernel

_PSTATE = {"GenuineIntel": "intel_pstate=disable", "AuthenticAMD": "amd_pstate=disable"}
_CPU_LISTS = {"isolcpus", "nohz_full", "rcu_nocbs", "irqaffinity"}


def _iommu_arguments(inputs: Inputs) -> list[str]:
    wanted = inputs.options["rt_domain_iommu"]
    is_needed = any(guest.passthrough or draws_on_hostdev_network(inputs, guest.name) for guest in inputs.guests)
    if wanted is False or (wanted is None and not is_needed):
        return []
    if not inputs.x86:
        return ["iommu.passthrough=1"]
    return ["intel_iommu=on", "iommu=pt"] if inputs.machine["cpu_vendor"] == "GenuineIntel" else ["iommu=pt"]


def isolating_arguments(inputs: Inputs) -> Iterator[str]:
    """Yield the kernel arguments that isolate CPUs, such as isolcpus and nohz_full."""
    if not inputs.cpus.isolated or inputs.options["rt_isolation"] not in AT_BOOT:
        return
    # A kernel before 5.6 throws the whole argument away over the flag that it does not know.
    flags = "" if next_kernel(inputs).version < [5, 6] else "managed_irq,"
    if flags := flags + ("" if inputs.options["rt_isolation"] == "kubernetes" else "domain,"):
        yield f"isolcpus={flags}{inputs.isolated}"
    if inputs.options["rt_boot_nohz_full"]:
        yield f"nohz_full={inputs.isolated}"
    yield f"rcu_nocbs={inputs.isolated}"
    yield f"irqaffinity={inputs.housekeeping}"
    yield "skew_tick=1"
    # systemd-oomd does not start without pressure accounting, and the kubelet's metrics come from it.
    if not (inputs.machine["oomd"] or inputs.is_node):
        yield "psi=0"


def _idle_arguments(inputs: Inputs) -> Iterator[str]:
    """Yield the kernel arguments that make idle CPUs poll.

    idle=poll and nohlt restart the tick whenever a task sleeps. An idle driver that is allowed no latency polls too,
    and leaves the tick stopped. So `aggressive` has those arguments only in a guest that may get no such driver.
    """
    guest = inputs.kind == "guest"
    can_have_haltpoll = inputs.x86 and inputs.has_known_hypervisor
    if inputs.chosen("rt_boot_idle_poll", False, guest and not can_have_haltpoll):
        if inputs.x86:
            yield from ["idle=poll"] if guest else ["idle=poll", "processor.max_cstate=1"]
        elif inputs.machine["architecture"].startswith(("arm", "aarch64")):
            yield "nohlt"
    elif inputs.chosen("rt_boot_idle_poll", False, can_have_haltpoll):
        # The driver otherwise loads only where the hypervisor says that the CPUs are dedicated.
        yield "cpuidle_haltpoll.force=1"


def _hardware_arguments(inputs: Inputs) -> Iterator[str]:
    """Yield the kernel arguments for machine checks, idle states, P-states, PCIe power saving and the TSC."""
    machine = inputs.machine
    guest = inputs.kind == "guest"
    # Whoever isolates without boot arguments wants no reboot, so the standard profile then asks for none.
    sparing = guest or inputs.options["rt_isolation"] not in AT_BOOT
    if inputs.x86 and (mce := inputs.chosen("rt_boot_mce", "keep" if sparing else "ignore_ce", "off")) != "keep":
        yield f"mce={mce}"
    yield from _idle_arguments(inputs)
    # From Ice Lake on, firmware may switch HWP on and offer no ACPI P-states: the argument is then ignored, or leaves
    # no driver at all. GFNI came with that generation.
    needs_pstate = machine["cpu_vendor"] == "GenuineIntel" and {"hwp", "gfni"} <= set(machine["cpu_flags"])
    keeps_pstate = inputs.chosen("rt_boot_pstate", True, guest or needs_pstate)
    if not keeps_pstate and inputs.x86 and machine["cpu_vendor"] in _PSTATE:
        yield _PSTATE[machine["cpu_vendor"]]
    if not inputs.chosen("rt_power_aspm", True, guest):
        yield "pcie_aspm.policy=performance"
    # Linux takes its time from kvmclock unless the TSC is steady, and still watches the TSC from each CPU in turn.
    is_clock_sound = inputs.has_steady_tsc or (inputs.has_known_hypervisor and inputs.kvmclock)
    unwatched = "nowatchdog" if is_clock_sound and inputs.options["rt_isolation"] in AT_BOOT else "keep"
    if inputs.x86 and (tsc := inputs.chosen("rt_boot_tsc", unwatched, "reliable")) != "keep":
        yield f"tsc={tsc}"


def boot_arguments(inputs: Inputs) -> tuple[list[str], list[str]]:
    """Return the kernel arguments to add, and the arguments to take out of the existing command line first."""
    extra = extra_arguments(inputs.options["rt_boot_extra_args"])
    removed = removed_arguments(inputs.options["rt_boot_remove_args"])
    isolation = list(isolating_arguments(inputs))
    decided = _CPU_LISTS.intersection(map(argument_key, isolation))
    if clash := [one for one in extra + removed if argument_key(one) in decided]:
        variable = "rt_boot_extra_args" if clash[0] in extra else "rt_boot_remove_args"
        raise refuse(variable, clash[0], "rt_isolated_cpus decides this argument. Take it off this list.")
    theirs = [*map(argument_key, extra), *removed]
    ours = [
        one
        for one in [*isolation, *_hardware_arguments(inputs), *_iommu_arguments(inputs)]
        if not argument_matches(one, theirs)
    ]
    # Of two isolcpus= the first wins, so ours replace any that are there.
    return ours + extra, sorted({*(one.partition("=")[0] for one in ours), *removed})
