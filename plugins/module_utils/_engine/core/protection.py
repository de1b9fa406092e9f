"""A CPU that leaves the isolated set stays protected for as long as the running kernel or a workload needs that.

The stored plan is the final one. Only what is applied now is narrowed, so the next boot needs no further run.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from ..._machine.cpus import format_cpus, from_mask, kernel_cpus, to_mask
from ..._machine.folders import RUN
from ..._machine.host import Host
from ..._machine.kernel import isolated_by_kernel
from ..._machine.threads import all_threads, allowed_cpus
from ..._machine.topology import CPU
from ..._settings.model import OK, PENDING, Context, Finding, Setting
from ..._settings.values import summarise
from .concerns import ISOLATING_CONCERNS
from .plans import load_plans, settings_of

SETTING = Setting(
    kind="host",
    target="CPUs that were isolated",
    value=None,
    why="keep running work undisturbed",
    variable="rt_isolated_cpus",
)
_HELD = f"{RUN}/protected-cpus"
_SYSTEMD_FILE = "/etc/systemd/system.conf.d/quietcore.conf"


def isolated_by_plans(host: Host) -> set[int]:
    """Return the CPUs that the stored plans isolate. Format 1 has them only in the threads' settings."""
    lists: list[str | None] = []
    for plan in load_plans(host, ISOLATING_CONCERNS).values():
        lists += [plan["isolated"], *(one.options.get("cpus") for one in settings_of(plan) if one.kind == "thread")]
    return {cpu for listed in lists for cpu in kernel_cpus(str(listed))}


def remember(context: Context, plans: Mapping[str, object]) -> None:
    """Store the list of protected CPUs until the next reboot, before the plans that name them are replaced."""
    listed = format_cpus(context.still_protected)
    if listed and listed != context.host.value(_HELD):
        context.host.replace(_HELD, listed)
    elif not listed and plans.keys() & ISOLATING_CONCERNS and context.host.exists(_HELD):
        context.host.remove(_HELD)


def _workloads(host: Host, leaving: set[int], shielded: set[int]) -> dict[str, set[int]]:
    """Describe each user thread that is confined to shielded CPUs, with its CPUs that are leaving the isolated set."""
    found = {}
    for _process, folder, thread in all_threads(host):
        allowed = set() if thread.in_kernel or thread.state == "Z" else allowed_cpus(host, folder)
        if allowed <= shielded and (cpus := allowed & leaving):
            found[f"{thread.name} (thread {thread.id}) on CPU {format_cpus(cpus)}"] = cpus
    return found


def find_protection(context: Context, isolated: set[int]) -> tuple[frozenset[int], Finding | None]:
    """Return the formerly isolated CPUs that the running kernel or a workload still needs quiet, with a finding."""
    host = context.host
    if host.in_container:
        return frozenset(), None
    by_kernel = isolated_by_kernel(host) | kernel_cpus(host.value(f"{CPU}/nohz_full"))
    shielded = by_kernel | isolated_by_plans(host) | kernel_cpus(host.value(_HELD))
    leaving = shielded - isolated
    workloads = _workloads(host, leaving, shielded | isolated) if leaving else {}
    cpus = by_kernel - isolated
    if not context.allow_disruption:
        cpus.update(*workloads.values())
    notes = []
    if cpus & by_kernel:
        notes.append(f"CPU {format_cpus(cpus & by_kernel)} stays protected while the running kernel isolates it")
    if workloads:
        notes.append(f"{summarise(workloads)} is left on a housekeeping CPU. Move it to an isolated one")
    if cpus - by_kernel:
        notes.append(
            f"CPU {format_cpus(cpus - by_kernel)} stays protected until then, "
            "or until you run tune with -e rt_allow_disruption=true"
        )
    waits = bool(workloads) and not context.allow_disruption
    finding = Finding(PENDING if waits else OK, "housekeeping", note="; ".join(notes), needs="user" if waits else "")
    return frozenset(cpus), finding if notes else None


def narrowed(setting: Setting, protected: frozenset[int]) -> Setting:
    """Return the setting, changed to keep its work off the protected CPUs. Where no CPU would be left, it stays."""
    if not protected:
        return setting
    if setting.kind == "irqbalance":
        return replace(setting, value=format_cpus(kernel_cpus(setting.value) | protected))
    if setting.kind == "irq" and "only" not in setting.options:
        return replace(setting, value=format_cpus(kernel_cpus(setting.value) - protected) or setting.value)
    if "{housekeeping}" in setting.target and "cpus" in setting.options:
        cpus = format_cpus(kernel_cpus(setting.options["cpus"]) - protected)
        return replace(setting, options={**setting.options, "cpus": cpus})
    if _is_our_mask(setting) and (rest := from_mask(setting.value) - protected):
        return replace(setting, value=to_mask(rest))
    return setting


def _is_our_mask(setting: Setting) -> bool:
    """Return whether the setting is a CPU mask that we planned, and not one that the user wrote out."""
    return bool(setting.options.get("mask")) and setting.variable not in ("rt_sysfs", "rt_sysctl")


def is_protective(setting: Setting) -> bool:
    """Return whether reverting the setting would let work onto a protected CPU, or starve kernel threads there."""
    return (
        setting.kind in ("irqbalance", "thread", "systemd_affinity")
        or (setting.kind == "irq" and "only" not in setting.options)
        or _is_our_mask(setting)
        or setting.target == _SYSTEMD_FILE
    )
