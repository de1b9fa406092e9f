"""What on a hand-tuned host will fight a plan. It is named with its file and line, and never edited."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import cache

from ....module_utils._machine.cpus import format_cpus, kernel_cpus
from ....module_utils._machine.devices.network import names_of
from ....module_utils._machine.kernel import argument_matches
from ....module_utils._machine.other_writers import OtherWriter, sysctl_path
from ....module_utils._settings.model import Setting
from ....module_utils._settings.network.ethtool import OFFLOADS
from ..model import Caution, Inputs
from .command_line import boot_arguments

# The knobs of the kinds whose target is no path.
_KNOBS = {"irq": "/proc/irq/*/smp_affinity", "ksm": "/sys/kernel/mm/ksm/run", "swap": "/proc/swaps"}
# These can be reached by several paths, and no other knob has their name.
_KNOWN_BY_NAME = ("scaling_governor", "smp_affinity", "pm_qos_resume_latency_us", "energy_perf_bias")


# Other paths to a knob, each with the one that is compared. A pool of huge pages is the sum of the nodes' pools.
_OTHER_PATHS = {
    r"^/sys/bus/workqueue/devices/": "/sys/devices/virtual/workqueue/",
    r"^/sys/bus/(cpu|node)/devices/": r"/sys/devices/system/\1/",
    r"/cpufreq/policy([^/]+)/": r"/cpu\1/cpufreq/",
    r"^/sys/(?:devices|bus)/.*/net/": "/sys/class/net/",
    r"^/proc/sys/kernel/sched_": "/sys/kernel/debug/sched/",
    r"^/sys/kernel/debug/tracing/": "/sys/kernel/tracing/",
    r"^/proc/sys/vm/nr_hugepages(_mempolicy)?$": "/sys/kernel/mm/hugepages/*/nr_hugepages",
    r"^/sys/kernel/mm/(hugepages/[^/]+/nr_hugepages)(_mempolicy)?$": r"/sys/devices/system/node/*/\1",
    **{f"/offloads/{long}$": f"/offloads/{short}" for short, long in OFFLOADS.items()},
}
# The knobs of an interface's settings, by their kind. The fields are the setting's options.
_LINK_KNOBS = {
    "ethtool": "link/{link}/{group}/{key}",
    "receive_spread": "link/{link}/rss/table",
    "qdisc": "link/{link}/qdisc/root",
    "steering": "/sys/class/net/{link}/queues/*/{file}",
}


def _knob_of(inputs: Inputs, setting: Setting) -> str:
    """Return the knob that a setting writes, as script_lines.py names it. Empty where no script's line can reach it."""
    if setting.kind == "sysctl":
        return sysctl_path(setting.target)
    if setting.kind in _LINK_KNOBS:
        link = setting.options["link"]
        name = next(iter(names_of(link, inputs.interfaces)), link)
        return _LINK_KNOBS[setting.kind].format_map({**setting.options, "link": name})
    is_path = setting.kind in ("sysfs", "idle_latency", "hugepages", "energy_bias", "frequency", "uncore")
    return setting.target.replace("{cpu}", "*") if is_path else _KNOBS.get(setting.kind, "")


@cache
def _canonical_parts(knob: str) -> list[str]:
    """Split a knob's path into its parts, after replacing an alias with the path that is compared."""
    for other, usual in _OTHER_PATHS.items():
        knob = re.sub(other, usual, knob)
    return knob.split("/")


def _is_same_knob(theirs: str, ours: str) -> bool:
    """Return whether two paths, which may have wildcards, can name the same kernel knob."""
    name = os.path.basename(theirs).removesuffix("_list")
    if name in _KNOWN_BY_NAME:
        return name == os.path.basename(ours)
    # A path that ends in a variable could be any knob.
    if name == "*" or len(_canonical_parts(theirs)) != len(_canonical_parts(ours)):
        return False
    return all(
        fnmatchcase(one, other) or fnmatchcase(other, one)
        for one, other in zip(_canonical_parts(theirs), _canonical_parts(ours))
    )


def _sysctl_conflict(writer: OtherWriter, setting: Setting, concern: str) -> str:
    """Return a warning if someone else's sysctl.d line overrides our setting, or else an empty string."""
    is_later = writer["path"] == "/etc/sysctl.conf" or os.path.basename(writer["path"]) > f"99-quietcore-{concern}.conf"
    theirs = writer["value"].split()[:1] if setting.options.get("first_number") else writer["value"].split()
    if theirs == setting.value.split():
        return ""
    # Our file does not have such a key, so any line undoes it when sysctl.d is read again.
    if setting.options.get("realtime_only"):
        return _script_conflict(setting)
    if not is_later:
        return ""
    return (
        f"sets {setting.target} to {writer['value']}, and is read after our file. "
        "Remove that line, or add this key to rt_skip"
    )


def _script_conflict(setting: Setting) -> str:
    """Return the warning that someone else's line writes the same knob as this setting."""
    what = "the affinity of interrupts" if setting.kind == "irq" else setting.target.replace("{cpu}", "*")
    return f"also sets {what}, and can undo ours. Remove that line, or add the setting to rt_skip"


def _irqbalance_conflict(writer: OtherWriter, setting: Setting) -> str:
    """Return the warning that our banned CPUs override someone else's irqbalance mask."""
    return (
        f"gives irqbalance a mask of its own, {writer['what']}={writer['value']}. Ours overrides it, and bans only CPU "
        f"{format_cpus(kernel_cpus(setting.value)) or 'none'}. Put any further CPUs into rt_irq_banned_cpus"
    )


def _staying_arguments(inputs: Inputs) -> Iterator[tuple[OtherWriter, str]]:
    """Yield each hand-made tuning argument that our plan leaves on the kernel command line, with a warning."""
    if not (writers := [writer for writer in inputs.other_writers if writer["source"] == "boot loader"]):
        return
    add, remove = boot_arguments(inputs)
    for writer in writers:
        argument = f"{writer['what']}={writer['value']}"
        if argument not in add and not argument_matches(argument, remove):
            yield writer, f"has {argument}, which stays on the command line. Add it to rt_boot_remove_args"


def _pins_on_newly_isolated(inputs: Inputs) -> Iterator[tuple[OtherWriter, str]]:
    """Yield each line that pins a program to a CPU that is about to be isolated, with a warning.

    A pin to a CPU that the running kernel already sets aside is taken to be the user's real-time work.
    """
    arguments = (word.partition("=") for word in inputs.machine["kernel"].get("cmdline", ()))
    set_aside = ",".join(value for key, _equals, value in arguments if key in ("isolcpus", "nohz_full", "rcu_nocbs"))
    for writer in (writer for writer in inputs.other_writers if writer["source"] == "pin"):
        # The path is that of a unit, or of a drop-in in the unit's folder.
        is_planned = any(part.removesuffix(".d") in inputs.services for part in writer["path"].split("/"))
        if not is_planned and (cpus := kernel_cpus(writer["what"]) & inputs.cpus.isolated - kernel_cpus(set_aside)):
            advice = f"Unless that is your real-time work, move it to the housekeeping CPUs, {inputs.housekeeping}"
            yield writer, f"pins a program to CPU {format_cpus(cpus)}, which will be isolated. {advice}"


def _against_settings(inputs: Inputs, concern: str, settings: list[Setting]) -> Iterator[tuple[OtherWriter, str]]:
    """Yield each line of someone else's configuration that writes a knob of these settings, with a warning."""
    knobs = [(knob, setting) for setting in settings if (knob := _knob_of(inputs, setting))]
    sysctls = {knob: setting for knob, setting in knobs if setting.kind == "sysctl"}
    for writer in inputs.other_writers:
        if writer["source"] == "sysctl.d" and writer["what"] in sysctls:
            yield writer, _sysctl_conflict(writer, sysctls[writer["what"]], concern)
        elif writer["source"] == "script" or "/nr_hugepages" in writer["what"]:
            same = (setting for knob, setting in knobs if _is_same_knob(writer["what"], knob))
            yield from ((writer, _script_conflict(setting)) for setting in same)
        elif writer["source"] == "irqbalance":
            yield from ((writer, _irqbalance_conflict(writer, one)) for one in settings if one.kind == "irqbalance")


def takeover_cautions(inputs: Inputs, concern: str, settings: list[Setting]) -> Iterator[Caution]:
    """Warn, with file and line, of existing hand-made tuning that conflicts with a concern's settings."""
    if concern == "boot":
        found = [*_staying_arguments(inputs), *_pins_on_newly_isolated(inputs)]
    else:
        found = list(_against_settings(inputs, concern, settings))
    return (Caution(f"{writer['path']}:{writer['line']} {problem}") for writer, problem in found if problem)
