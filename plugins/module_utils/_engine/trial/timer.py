"""The timer that reboots out of a trial which the waiting play does not reach."""

from __future__ import annotations

from ..._machine import systemd
from ..._machine.host import Host
from ..._machine.kernel import CRASH_DUMP
from ..._settings.file import HEADER
from ..._settings.loaders.base import TRIAL_TIMER
from .state import TIMER_PATH, State
from .step import Step

_SERVICE_PATH = "/etc/systemd/system/quietcore-trial.service"
# A crash kernel has the trial's arguments, and must not be rebooted while it saves the dump.
_UNIT = f"""[Unit]
Description=Leave an unreached trial boot
DefaultDependencies=no
IgnoreOnIsolate=yes
ConditionPathExists=!{CRASH_DUMP}
"""


def install_timer(host: Host, seconds: int) -> None:
    """Install the systemd units that reboot a trial boot after so many seconds."""
    if systemd.is_running(host):
        host.replace(TIMER_PATH, f"{HEADER}{_UNIT}[Timer]\nOnBootSec={seconds}\nAccuracySec=1\n")
        host.replace(_SERVICE_PATH, f"{HEADER}{_UNIT}SuccessAction=reboot\n[Service]\nType=oneshot\nExecStart=true\n")


def stop_timer(step: Step) -> None:
    """Stop the trial's reboot timer and remove its units, so that no kernel with this boot's line starts it again."""
    host = step.host
    if host.exists(TIMER_PATH):
        # Only a watched trial is sure to have started it.
        host.run("systemctl", "stop", TRIAL_TIMER, check=step.state is State.WATCHED)
    for path in (TIMER_PATH, _SERVICE_PATH):
        host.remove(path)
