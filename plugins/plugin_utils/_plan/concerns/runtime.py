"""The engine on the host, and the unit that applies the run-time settings at every boot."""

from __future__ import annotations

from ....module_utils._engine.core.documents import TRIAL
from ..._program import DIGEST, INSTALLED
from ..model import Caution, Concern, Inputs, Planned
from ..resolve.engine import engine_command, engine_path, late_mounts, needed_paths
from ..settings import listening_unit, own_unit, setting

_WHY_AT_BOOT = "apply the run-time settings again at every boot"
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
ConditionKernelCommandLine=!quietcore.off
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
# It is stopped before the network is, and then has a last look at the trial.
_KEEPER_UNIT = """\
[Unit]
Description=Keep a trial boot that works, or finish the return from one that did not
After=quietcore.service network.target libvirtd.service virtqemud.service tuned.service
RequiresMountsFor={paths}
ConditionPathExists={record}

[Service]
RemainAfterExit=yes
ExecStart={watch}
ExecStop={end}
TimeoutStopSec=180

[Install]
WantedBy=multi-user.target
"""


def _boot_unit(inputs: Inputs) -> Planned:
    """Yield the service that applies the run-time settings at boot, and a caution if it has to start late."""
    late = late_mounts(inputs)
    if late:
        yield Caution(
            f"{late[0]} is mounted late in a boot, so services start before the run-time settings are applied. "
            "Give a real-time service After=quietcore.service"
        )
    order = f"RequiresMountsFor={' '.join(needed_paths(inputs))}" if late else "Before=basic.target"
    text = _BOOT_UNIT.format(command=engine_command(inputs, "boot"), order=order)
    yield from own_unit("quietcore.service", text, state="enabled", variable="rt_skip", why=_WHY_AT_BOOT)


def _device_event_units(inputs: Inputs) -> Planned:
    """Yield the systemd units that apply settings again after a link or device event."""
    why = "set interrupts, queues and the governor again after a late driver, a hot-plug or a late link"
    text = _EVENT_UNIT.format(command=engine_command(inputs, "event"))
    yield from own_unit("quietcore-devices.service", text, state=None, variable="rt_skip", why=why)
    if inputs.machine["selinux"]:
        # Red Hat's policy lets systemd open no netlink socket for a service, so there the engine listens itself.
        listener = listening_unit(
            "Notice devices and links that have come or changed", engine_command(inputs, "listen")
        )
        yield from own_unit("quietcore-listen.service", listener, state="on", variable="rt_skip", why=why)
    else:
        yield from own_unit("quietcore-devices.socket", _EVENT_SOCKET, state="on", variable="rt_skip", why=why)


def _trial_keeper_unit(inputs: Inputs) -> Planned:
    """Yield the service that makes a trial boot permanent when no play is watching it."""
    text = _KEEPER_UNIT.format(
        paths=" ".join(needed_paths(inputs)),
        record=inputs.root + TRIAL,
        watch=engine_command(inputs, "watch-trial"),
        end=engine_command(inputs, "end-trial"),
    )
    why = "keep a trial boot that no play is watching"
    yield from own_unit("quietcore-trial-keeper.service", text, state="enabled", variable="rt_skip", why=why)


def plan_runtime(inputs: Inputs) -> Planned:
    """Yield the settings that install the engine on the host, and the systemd units that start it."""
    path = engine_path(inputs)
    from_where = "" if path == INSTALLED else ", from a folder that is not read-only"
    yield setting("program", path, DIGEST, variable="rt_skip", why=_WHY_AT_BOOT + from_where)
    if inputs.systemd:
        yield from _boot_unit(inputs)
        yield from _device_event_units(inputs)
        yield from _trial_keeper_unit(inputs)
    elif not inputs.offline:
        commands = f"{engine_command(inputs, 'boot')}; {engine_command(inputs, 'watch-trial')} &"
        yield Caution(f"systemd is not running. Have your init run this at boot: {commands}")


CONCERN = Concern(plan_runtime)
