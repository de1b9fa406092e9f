"""The files for an image that has no Python: its kernel arguments, and a script that sets the run-time knobs."""

from __future__ import annotations

import re

from ...module_utils._engine.core.concerns import BOOT_CONCERNS
from ...module_utils._machine.fixture import Dump
from ...module_utils._settings.kinds import READ_ONLY_KINDS
from ...module_utils._settings.model import Context, Setting
from .._plan.build import HostPlan
from .._plan.resolve.loader import loader_options
from .._report.changes import name_of
from .._secrets import Secrets
from .arguments import Arguments, ReadHost
from .earlier import INIT_SCRIPT, RECORD, record_of
from .script import KINDS, script_for

SCRIPT = f"rootfs{INIT_SCRIPT}"
U_BOOT = "u-boot.env"
LEFT_OUT = "not-exported.txt"
# Settings that only serve our engine or `verify`, or switch off a service that such an image does not have, by target.
_NEEDLESS = re.compile(
    r"/etc/sysctl.d/.*|/etc/fstab|swap.target|(zram|dphys|ksm).*\.service|irqbalance.*|.*irqbalance-policy"
    r"|.*/quietcore-msr\.conf"
)


def is_needless(concern: str, setting: Setting) -> bool:
    """Return whether an exported image can omit a setting, since it has its own kernel, arguments and init script."""
    return concern in ("runtime", "tuned", *BOOT_CONCERNS) or bool(_NEEDLESS.fullmatch(setting.target))


def _left_out_text(plan: HostPlan, planned: list[tuple[str, Setting]], unscripted: list[Setting]) -> str:
    """Return the text of not-exported.txt: a line for each setting that the image needs and the export lacks."""
    lines = []
    for concern, setting in planned:
        if setting.kind == "kernel" and not plan.inputs.machine["kernel"]["realtime"]:
            lines.append(f"a kernel with PREEMPT_RT, to {setting.why}\n")
        elif setting in unscripted or not (setting.kind in (*KINDS, *READ_ONLY_KINDS) or is_needless(concern, setting)):
            lines.append(f"{name_of(setting.target)}, to {setting.why} [{setting.variable}]\n")
    return "".join(lines)


def export_files(
    plan: HostPlan, machine: Dump, read_host: ReadHost, secrets: Secrets
) -> tuple[dict[str, str], list[str]]:
    """Return the files to put into an image, as relative path → text, and the warnings for the user."""
    planned = [(concern, Setting(**one)) for concern, part in plan.concerns.items() for one in part["settings"]]
    settings = [setting for _concern, setting in planned]
    add, remove = next(((one.value, one.options["remove"]) for one in settings if one.kind == "boot"), ([], []))
    arguments = Arguments(machine, add, remove, read_host, secrets)
    files = {"cmdline": f"{arguments.command_line()}\n"}
    if (loader := loader_options(plan.inputs))["variable"]:
        files[U_BOOT] = f"{arguments.u_boot_variable(loader)}\n"
    files[f"rootfs{RECORD}"] = record_of(arguments.edits, secrets)
    files[SCRIPT], unscripted = script_for(Context(machine, planned=settings))
    files[LEFT_OUT] = _left_out_text(plan, planned, unscripted)
    return files, [*arguments.warnings, *(f"not exported: {line}" for line in files[LEFT_OUT].splitlines())]
