"""What on a hand-tuned host will fight a plan. It is named with its file and line, and never edited."""

from __future__ import annotations

import os
from collections.abc import Iterator
from fnmatch import fnmatchcase

from ....module_utils._machine.cpus import format_cpus, kernel_cpus
from ....module_utils._machine.kernel import argument_matches
from ....module_utils._machine.other_writers import OtherWriter, sysctl_path
from ....module_utils._settings.model import Setting
from ..model import Caution, Inputs
from .command_line import boot_arguments

# The knobs of the kinds whose target is no path.
_KNOBS = {"irq": "/proc/irq/*/smp_affinity", "ksm": "/sys/kernel/mm/ksm/run", "swap": "/proc/swaps"}
# These can be reached by several paths, and no other knob has their name.
_KNOWN_BY_NAME = ("scaling_governor", "smp_affinity", "pm_qos_resume_latency_us")


def _knob_of(setting: Setting) -> str:
    if setting.kind == "sysctl":
        return sysctl_path(setting.target)
    is_path = setting.kind in ("sysfs", "idle_latency", "hugepages")
    return setting.target.replace("{cpu}", "*") if is_path else _KNOBS.get(setting.kind, "")


def _is_same_knob(theirs: str, ours: str) -> bool:
    name = os.path.basename(theirs).removesuffix("_list")
    if name in _KNOWN_BY_NAME:
        return name == os.path.basename(ours)
    theirs, ours = (path.replace("/bus/workqueue/devices/", "/devices/virtual/workqueue/") for path in (theirs, ours))
    return theirs.count("/") == ours.count("/") and (fnmatchcase(ours, theirs) or fnmatchcase(theirs, ours))


def _sysctl_line(writer: OtherWriter, setting: Setting, concern: str) -> str:
    is_later = writer["path"] == "/etc/sysctl.conf" or os.path.basename(writer["path"]) > f"99-quietcore-{concern}.conf"
    theirs = writer["value"].split()[:1] if setting.options.get("first_number") else writer["value"].split()
    if not is_later or theirs == setting.value.split():
        return ""
    return (
        f"sets {setting.target} to {writer['value']}, and is read after our file. "
        "Remove that line, or add this key to rt_skip"
    )


def _script_line(setting: Setting) -> str:
    what = "the affinity of interrupts" if setting.kind == "irq" else setting.target.replace("{cpu}", "*")
    return f"also sets {what}, and can undo ours. Remove that line, or add the setting to rt_skip"


def _irqbalance_line(writer: OtherWriter, setting: Setting) -> str:
    return (
        f"gives irqbalance a mask of its own, {writer['what']}={writer['value']}. Ours overrides it, and bans only CPU "
        f"{format_cpus(kernel_cpus(setting.value)) or 'none'}. Put any further CPUs into rt_irq_banned_cpus"
    )


def _staying_arguments(inputs: Inputs) -> Iterator[tuple[OtherWriter, str]]:
    if not (writers := [writer for writer in inputs.other_writers if writer["source"] == "boot loader"]):
        return
    add, remove = boot_arguments(inputs)
    for writer in writers:
        argument = f"{writer['what']}={writer['value']}"
        if argument not in add and not argument_matches(argument, remove):
            yield writer, f"has {argument}, which stays on the command line. Add it to rt_boot_remove_args"


def _against_settings(inputs: Inputs, concern: str, settings: list[Setting]) -> Iterator[tuple[OtherWriter, str]]:
    sysctls = {_knob_of(setting): setting for setting in settings if setting.kind == "sysctl"}
    for writer in inputs.other_writers:
        if writer["source"] == "sysctl.d" and writer["what"] in sysctls:
            yield writer, _sysctl_line(writer, sysctls[writer["what"]], concern)
        elif writer["source"] == "script":
            same = (one for one in settings if (knob := _knob_of(one)) and _is_same_knob(writer["what"], knob))
            yield from ((writer, _script_line(setting)) for setting in same)
        elif writer["source"] == "irqbalance":
            yield from ((writer, _irqbalance_line(writer, one)) for one in settings if one.kind == "irqbalance")


def takeover_cautions(inputs: Inputs, concern: str, settings: list[Setting]) -> Iterator[Caution]:
    found = _staying_arguments(inputs) if concern == "boot" else _against_settings(inputs, concern, settings)
    return (Caution(f"{writer['path']}:{writer['line']} {problem}") for writer, problem in found if problem)
