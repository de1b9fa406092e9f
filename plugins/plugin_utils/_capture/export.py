"""The files for an image that has no Python: its kernel arguments, and a script that sets the run-time knobs."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from ...module_utils._engine.state import BOOTING
from ...module_utils._machine.fixture import Dump
from ...module_utils._machine.interrupts import handlers_in
from ...module_utils._machine.kernel import join_arguments
from ...module_utils._settings.irq_choice import PerInterrupt
from ...module_utils._settings.kinds import ONLY_READ, kind_for
from ...module_utils._settings.loaders.lines import edit
from ...module_utils._settings.loaders.u_boot_env import UBootEnv
from ...module_utils._settings.model import Context, Record, Setting
from ...module_utils._settings.values import Values
from .._plan.build import HostPlan
from .._report.changes import name_of

SCRIPT = "rootfs/etc/init.d/S95quietcore"
U_BOOT = "u-boot.env"
LEFT_OUT = "not-exported.txt"
# The kinds that the script sets, and an audit of a capture compares.
KINDS = ("sysctl", "sysfs", "ksm", "idle_latency", "hugepages", "swap", "thread", "irq", "irq_thread")
# These only serve our own engine, or switch off a service that such an image does not have.
_NEEDLESS = re.compile(
    r"/etc/sysctl.d/.*|/etc/fstab|swap.target|(zram|dphys|ksm).*\.service|irqbalance.*|.*irqbalance-policy"
)


def _shell_pattern(pattern: str) -> str:
    """Only its * and ? mean anything to the shell."""
    return "".join(part if part in ("*", "?") else shlex.quote(part) for part in re.split(r"([*?])", pattern) if part)


def _handlers(kind: PerInterrupt) -> list[str]:
    """A pin's interrupts, by the names that the capture shows. A pin by name alone finds later ones too."""
    selector = kind.setting.options["only"]
    names = [shlex.quote(handlers_in(key.partition("#")[0])[0]) for key in kind.select(selector)]
    return list(dict.fromkeys(names + ([] if selector["device"] else [_shell_pattern(selector["name"])])))


def _commands(context: Context, setting: Setting) -> Iterator[str]:
    kind = kind_for(context, setting, Record({}, save=lambda: None))
    if setting.kind == "swap":
        yield "swap_off"
    elif setting.kind == "irq" and "only" not in setting.options:
        yield f"all_irqs {setting.value}"
    elif isinstance(kind, PerInterrupt):
        verb = f"pin_irqs {setting.value}" if setting.kind == "irq" else f"irq_threads {setting.value.split()[1]}"
        yield from (f"{verb} /proc/irq/*/{handler}" for handler in _handlers(kind))
    elif setting.kind == "thread" and isinstance(kind, Values):
        names = ["rcub/*"] if setting.target == "rcub" else kind.wanted()
        yield from (shlex.join(["threads", setting.value.split()[1], name]) for name in names)
    elif "if_denied" in setting.options:
        verbs = ["try_knob", "knobs"] if setting.options.get("asked") else ["try_knob"]
        yield from (shlex.join([verb, setting.value, setting.target]) for verb in verbs)
    elif "*" in setting.target:
        yield f"knobs {shlex.quote(setting.value)} {_shell_pattern(setting.target)}"
    elif isinstance(kind, Values):
        yield from (shlex.join(["knobs", value, path]) for path, value in kind.wanted().items())


def _u_boot(machine: Dump, boot: Setting) -> str:
    """The variable's line, as fw_setenv --script and mkenvimage take it. U-Boot's limits are checked first."""
    loader = UBootEnv(machine, {**boot.options, "trial": False})
    edits = loader.argument_edits(boot.value, boot.options["remove"], lambda place: place.read())
    loader.check_arguments(boot.value, boot.options["remove"], edits)
    return f"{boot.options['variable']}={loader.edited_value(edits)}\n"


def _script(steps: list[tuple[str, str]]) -> str:
    """Each step is a reason and a command."""
    lines = [Path(__file__).with_name("apply.sh").read_text()]
    for why, alike in groupby(steps, key=lambda step: step[0]):
        lines += [f"# {why}", *(command for _why, command in alike), ""]
    return "\n".join([*lines, "exit $failed\n"])


def export_files(plan: HostPlan, machine: Dump) -> dict[str, str]:
    """By their paths in the host's folder."""
    planned = [(concern, Setting(**one)) for concern, part in plan.concerns.items() for one in part["settings"]]
    context = Context(machine, planned=[setting for _concern, setting in planned])
    line = join_arguments(one for one in plan.inputs.machine["kernel"]["cmdline"] if not one.startswith("BOOT_IMAGE="))
    files = {"cmdline": f"{line}\n"}
    steps: list[tuple[str, str]] = []
    left_out = []
    for concern, setting in planned:
        if setting.kind == "boot":
            files["cmdline"] = edit(line, setting.value, setting.options["remove"]) + "\n"
            files.update({U_BOOT: _u_boot(machine, setting)} if setting.options["variable"] else {})
        elif setting.kind in KINDS and (commands := list(_commands(context, setting))):
            steps += [(setting.why, command) for command in commands]
        elif setting.kind == "kernel" and not plan.inputs.machine["kernel"]["realtime"]:
            left_out.append(f"a kernel with PREEMPT_RT, to {setting.why}")
        elif not (
            concern in ("runtime", "tuned", *BOOTING)
            or setting.kind in ONLY_READ
            or _NEEDLESS.fullmatch(setting.target)
        ):
            left_out.append(f"{name_of(setting.target)}, to {setting.why} [{setting.variable}]")
    return {**files, SCRIPT: _script(steps), LEFT_OUT: "".join(f"{text}\n" for text in left_out)}
