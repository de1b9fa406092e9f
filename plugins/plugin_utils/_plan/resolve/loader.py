"""Which boot loader to use, and what to tell the user where we cannot edit it."""

from __future__ import annotations

import json
import re
import shlex
from typing import Any

from ....module_utils._errors import RtError
from ....module_utils._machine.kernel import join_arguments
from ....module_utils._settings.loaders.detect import MANUAL, UNKNOWN
from ....module_utils._settings.loaders.table import LOADERS
from ..._options import Options, refuse, within
from ..model import BaseInputs


def loader_choice(options: Options) -> dict[str, Any]:
    """Return the variables that a host needs to find and read its boot loader."""
    named = options["rt_boot_loader"]
    variable = options["rt_boot_uboot_variable"] or ""
    if not re.fullmatch(r"\w[\w.-]*|", variable, re.ASCII) or (named == "u-boot-env" and not variable):
        raise refuse("rt_boot_uboot_variable", variable, "name the variable that builds bootargs, such as setargs_mmc.")
    return {"loader": named, "variable": variable, "boot_count": options["rt_boot_uboot_boot_count"]}


def boot_loader(inputs: BaseInputs) -> str:
    """Return the name of the boot loader to edit, or `manual`. Refuse where the loader cannot be told."""
    named = inputs.options["rt_boot_loader"]
    boot = inputs.boot
    if named == MANUAL or boot["loader"] not in (*LOADERS, UNKNOWN):
        return MANUAL
    if boot["error"] and not inputs.offline:
        raise RtError(boot["error"])
    if boot["loader"] in LOADERS:
        return boot["loader"]
    if inputs.offline or (inputs.machine["container"] and named in ("auto", "grub") and not boot["plausible"]):
        return str(named) if named != "auto" else "grub" if inputs.x86 or not inputs.offline else MANUAL
    if inputs.auditing or inputs.machine["container"]:
        return MANUAL
    if named != "auto":
        problem = f"its files are not there (found: {', '.join(boot['present']) or 'none'}). Choose another"
    elif boot["plausible"]:
        problem = f"{' or '.join(boot['plausible'])} may have booted this machine. Name the one that did"
    elif boot["present"]:
        problem = f"there are files of {' and '.join(boot['present'])}, but no sign of their use. Name the loader"
    else:
        problem = "no supported boot loader was found. For U-Boot's environment set rt_boot_uboot_variable"
    raise refuse(
        "rt_boot_loader", named, f"{problem}, or set rt_boot_loader: manual to have the arguments printed and checked."
    )


def loader_options(inputs: BaseInputs) -> dict[str, Any]:
    """Return the options of the boot and kernel settings that name the loader and say how to try a change."""
    name = boot_loader(inputs)
    options = inputs.options
    chosen = {**loader_choice(options), "loader": name, "trial": options["rt_boot_trial"]}
    chosen["watchdog"] = options["rt_boot_trial_watchdog"]
    if name in ("extlinux", "u-boot-menu", "u-boot-env"):
        chosen["max_line"] = within("rt_boot_uboot_max_line", options["rt_boot_uboot_max_line"], low=64, high=65536)
        chosen["max_words"] = within("rt_boot_uboot_max_words", options["rt_boot_uboot_max_words"], low=1, high=4096)
    return chosen


def no_trial(inputs: BaseInputs) -> str:
    """Return the reason why boot changes get no trial boot on this host, or an empty string if they get one."""
    if not inputs.options["rt_boot_trial"]:
        return "rt_boot_trial is off"
    if inputs.options["rt_boot_loader"] == MANUAL or inputs.boot["loader"] not in LOADERS:
        return "we do not edit this machine's boot loader"
    if inputs.machine["container"]:
        return "a container does not boot"
    return inputs.boot["no_trial"]


def has_trial(inputs: BaseInputs) -> bool | None:
    """Return whether boot changes get a trial boot, or None where a dump does not show the boot loader."""
    is_wanted = inputs.options["rt_boot_trial"] and inputs.options["rt_boot_loader"] != MANUAL
    return None if is_wanted and inputs.offline and inputs.boot["loader"] == UNKNOWN else not no_trial(inputs)


def manual_advice(inputs: BaseInputs, add: list[str], remove: list[str]) -> str:
    """Return instructions for changing the kernel arguments by hand, where we do not edit the boot loader."""
    words = [join_arguments([one]) for one in add]
    live = inputs.machine["kernel"]["cmdline"]
    stale = [one for one in live if one not in add and (one in remove or one.partition("=")[0] in remove)]
    if inputs.boot["loader"] == "rpm-ostree":
        changes = [*(f"--delete-if-present={one}" for one in stale), *(f"--append-if-missing={one}" for one in words)]
        return f"Run this, then reboot: {shlex.join(['rpm-ostree', 'kargs', *changes])}"
    if inputs.boot["loader"] == "bootc":
        return (
            f"Put `kargs = {json.dumps(words)}` into /usr/lib/bootc/kargs.d/realtime.toml in the image, "
            "then run: bootc upgrade --apply"
        )
    if inputs.boot["loader"] == "sdbootutil":
        return (
            f"Add `{' '.join(words)}` to /etc/kernel/cmdline, then run this and reboot: sdbootutil update-all-entries"
        )
    if inputs.boot["loader"] == "suse":
        return (
            f"Add `{' '.join(words)}` to GRUB_CMDLINE_LINUX_DEFAULT in /etc/default/grub, "
            "then run this and reboot: update-bootloader"
        )
    return f"Boot the machine with: {' '.join(words)}"
