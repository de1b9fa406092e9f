"""The ways in which a trial boot ends: it is kept, given up, no longer needed, or left by its timer."""

from __future__ import annotations

import re
from fnmatch import fnmatchcase

from ..._machine import systemd
from ..._machine.folders import ORIGINALS
from ..._machine.host import Host
from ..._machine.kernel import CRASH_DUMP, read_kernel, trial_mark
from ..._machine.other_writers import sysctl_lines
from ..._settings.file import HEADER
from ..._settings.loaders.base import TRIAL_TIMER
from ..._settings.model import out_of_reach
from ..core.documents import TRIAL
from . import removed_kernels, watchdog
from .planned import boot_findings, trial_loader
from .state import TIMER_PATH, EventStep, State, add_to_record, loader_of, read_record

PANIC = "/proc/sys/kernel/panic"
_TRIAL_PANIC = "10"
_SERVICE_PATH = "/etc/systemd/system/quietcore-trial.service"
# A crash kernel has the trial's arguments, and must not be rebooted while it saves the dump.
_UNIT = f"""[Unit]
Description=Leave an unreached trial boot
DefaultDependencies=no
IgnoreOnIsolate=yes
ConditionPathExists=!{CRASH_DUMP}
"""


def clear_if_needless(step: EventStep) -> None:
    """End the trial boot if the plans no longer ask for it, or it has become impossible."""
    if trial_loader(step.host, {}) is None:
        end_trial(step)


def spend(step: EventStep) -> None:
    """Use up the trial's one boot, so that a trial passed over in the loader's menu cannot start at a later boot."""
    loader_of(step.host, read_record(step.host)).spend_trial()


def keep(step: EventStep) -> None:
    """Make the running boot the default, if it has the planned kernel and arguments."""
    if not any(boot_findings(step.host)):
        end_trial(step)


def refuse(step: EventStep) -> None:
    """Record why this trial boot is not kept, and disarm its watchdog. The boot goes on running."""
    add_to_record(step.host, fault=step.fault)
    watchdog.disarm(step.host)


def end_trial(step: EventStep) -> None:
    """Remove the trial's boot entries, units and hook, and last its record, so that a cut-short run can repeat."""
    host = step.host
    record = read_record(host)
    stop_timer(step)
    loader = loader_of(host, record)
    # Our entry and our mark are on the loader's partition, which may not be mounted.
    if not loader.can_unstage():
        problem = f"the {record['loader']} configuration, which holds a trial boot, cannot be read"
        raise out_of_reach(problem, "Mount /boot and the EFI partition")
    loader.remove_copied_trial()
    loader.unstage()
    watchdog.disarm(host)
    host.remove(watchdog.UNIT_PATH)
    removed_kernels.remove_hook(host, record)
    restore_panic(host, record.get("panic"))
    host.remove(TRIAL)
    host.remove_if_empty(ORIGINALS)


def restore_panic(host: Host, before: str | None) -> None:
    """Give kernel.panic the value that this boot would have without the trial's argument."""
    # A 10 in the known boot `before` is the host's own, set by a script, by TuneD or by a kubelet.
    if not trial_mark(host) or host.value(PANIC) != _TRIAL_PANIC or before == _TRIAL_PANIC:
        return
    if any(fnmatchcase(PANIC, line["what"]) and line["value"] == _TRIAL_PANIC for line in sysctl_lines(host)):
        return
    kernel = read_kernel(host)
    config = host.read(f"/boot/config-{kernel['release']}") or ""
    values = ["0", *re.findall(r"^CONFIG_PANIC_TIMEOUT=(-?\d+)", config, re.MULTILINE)]
    # The kernel applies these in this order.
    for key in ("panic=", "sysctl.kernel.panic="):
        values += [one.removeprefix(key) for one in kernel["cmdline"] if one.startswith(key)]
    host.set_value(PANIC, values[-1])


def install_timer(host: Host, seconds: int) -> None:
    """Install the systemd units that reboot a trial boot after so many seconds."""
    if systemd.is_running(host):
        host.replace(TIMER_PATH, f"{HEADER}{_UNIT}[Timer]\nOnBootSec={seconds}\nAccuracySec=1\n")
        host.replace(_SERVICE_PATH, f"{HEADER}{_UNIT}SuccessAction=reboot\n[Service]\nType=oneshot\nExecStart=true\n")


def stop_timer(step: EventStep) -> None:
    """Stop the trial's reboot timer and remove its units, so that no kernel with this boot's line starts it again."""
    host = step.host
    if host.exists(TIMER_PATH):
        # Only a watched trial is sure to have started it.
        host.run("systemctl", "stop", TRIAL_TIMER, check=step.state is State.WATCHED)
    for path in (TIMER_PATH, _SERVICE_PATH):
        host.remove(path)
