"""The engine on the host, and the unit that applies the run-time settings at every boot."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ...module_utils._machine.folders import ORIGINALS
from ...module_utils._settings.model import Setting
from .._options import refuse
from .._program import DIGEST
from .inputs import Inputs
from .settings import own_unit

PROGRAM = "/usr/local/lib/quietcore/engine.pyz"

# Every ordinary service, libvirt included, starts after basic.target. The rescue target does not want it.
# Local file systems are mounted before sysinit.target. Waiting for any other before basic.target would make a cycle
# with the network's service, which systemd may break by not starting that.
_BOOT_UNIT = """\
[Unit]
Description=Apply the real-time settings that the kernel forgets
DefaultDependencies=no
After=sysinit.target
Before=shutdown.target
Conflicts=shutdown.target
{order}
ConditionKernelCommandLine=!quietcore.off

[Service]
Type=oneshot
ExecStart={command}
TimeoutStartSec=90

[Install]
WantedBy=basic.target
"""

# A NIC asks for its interrupts when its link is set up, which udev never hears of. So systemd listens to the kernel's
# own link and device events, and nothing of ours has to stay running.
_EVENT_SOCKET = """\
[Unit]
Description=Notice devices and links that have come or changed
Before=quietcore.service
ConditionKernelCommandLine=!quietcore.off

[Socket]
ListenNetlink=route 1
ListenNetlink=kobject-uevent 1
ReceiveBuffer=16M

[Install]
WantedBy=sockets.target
"""
_EVENT_UNIT = """\
[Unit]
Description=Apply the settings that a device has lost
After=quietcore.service
StartLimitIntervalSec=0

[Service]
Type=oneshot
# Events come in bursts. This also bounds the cost on a host whose links change all the time.
ExecStartPre=sleep 1
ExecStart={command}
TimeoutStartSec=300
LogLevelMax=notice
SyslogLevel=notice
"""


def engine_command(inputs: Inputs, command: str) -> str:
    root = inputs.options["rt_fixture_root"]
    for variable, path in (("ansible_python_interpreter", inputs.machine["python"]), ("rt_fixture_root", root or "/")):
        if not re.fullmatch(r"/[\w./+@-]*", path, re.ASCII):
            raise refuse(
                variable, path, "a unit file cannot hold this path as it is. Use one without spaces or special signs."
            )
    return f"{inputs.machine['python']} -I {root or ''}{PROGRAM} {command}" + (f" --root {root}" if root else "")


def _needed_paths(inputs: Inputs) -> tuple[str, ...]:
    return PROGRAM, ORIGINALS, inputs.machine["python"]


def late_mounts(inputs: Inputs) -> list[str]:
    """Those of the engine's file systems that the boot does not wait for."""
    paths = _needed_paths(inputs)
    return [
        point
        for point in inputs.machine["late_mounts"]
        if any(path.startswith(f"{point}/") or path == point for path in paths)
    ]


def _boot_order(inputs: Inputs) -> str:
    if not (late := late_mounts(inputs)):
        return "Before=basic.target"
    inputs.warnings.append(
        f"{late[0]} is mounted late in a boot, so services start before the run-time settings are applied. "
        "Give a real-time service After=quietcore.service"
    )
    return f"RequiresMountsFor={' '.join(_needed_paths(inputs))}"


def plan_runtime(inputs: Inputs) -> Iterator[Setting]:
    why = "apply the run-time settings again at every boot"
    yield Setting("program", PROGRAM, DIGEST, why, "rt_skip")
    if inputs.systemd:
        yield from own_unit(
            "quietcore.service",
            _BOOT_UNIT.format(command=engine_command(inputs, "boot"), order=_boot_order(inputs)),
            "enabled",
            "rt_skip",
            why,
        )
        why = "set interrupts, queues and the governor again after a late driver, a hot-plug or a late link"
        text = _EVENT_UNIT.format(command=engine_command(inputs, "event"))
        yield from own_unit("quietcore-devices.service", text, None, "rt_skip", why)
        yield from own_unit("quietcore-devices.socket", _EVENT_SOCKET, "on", "rt_skip", why)
    else:
        inputs.warnings.append(
            f"systemd is not running. Have your init run this at boot: {engine_command(inputs, 'boot')}"
        )
