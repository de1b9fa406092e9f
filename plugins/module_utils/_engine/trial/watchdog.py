"""A hardware watchdog that resets a trial boot which hangs.

A script in the trial's archive loads the driver and feeds it, for as long as the initrd may take. A unit
feeds it from then on. Stopping that unit disarms it.
"""

from __future__ import annotations

import stat

from ..._machine import systemd
from ..._machine.devices.drivers import drivers_beneath
from ..._machine.host import Host
from ..._machine.kernel_modules import built_in, module_files, modules_folder
from ..._settings.file import HEADER
from .archive import FILE, Files

UNIT = "quietcore-watchdog.service"
ARGUMENTS = f"systemd.wants={UNIT}"
UNIT_PATH = f"/etc/systemd/system/{UNIT}"
# Drivers call this heartbeat or timeout, and ignore the other name. One with a lower limit keeps its default.
_TIMEOUT_SECONDS = 120
_FEEDING_SECONDS = 2
_SCRIPT_PATH = "quietcore/watchdog"
COMMAND = f"/bin/sh /{_SCRIPT_PATH}"
# dracut runs this at each of its stages. Leaving the initrd deletes the script, which ends the feeding.
_SCRIPT = """\
PATH=/usr/sbin:/usr/bin:/sbin:/bin
unset MODPROBE_OPTIONS
[ -e /quietcore/begun ] && exit
: > /quietcore/begun
for module in {buses}; do /sbin/modprobe -d /quietcore $module; done
/sbin/modprobe -d /quietcore {driver} heartbeat={timeout} timeout={timeout}
[ -e /dev/watchdog ] || exit
exec 3> /dev/watchdog
(
    left={rounds}
    while [ $left -gt 0 ] && [ -e /{path} ] && sleep {pause}; do echo >&3; left=$((left - 1)); done
) > /dev/null 2>&1 &
"""
UNIT_TEXT = f"""{HEADER}[Unit]
Description=Feed the hardware watchdog during a trial boot
DefaultDependencies=no
IgnoreOnIsolate=yes
Before=shutdown.target
Conflicts=shutdown.target
ConditionPathExists=/dev/watchdog
StartLimitIntervalSec=0

[Service]
# A V just before it is closed disarms it.
ExecStart=sh -c 'exec 3> /dev/watchdog; trap "printf V >&3; exit 0" TERM; \
while :; do echo >&3; sleep {_FEEDING_SECONDS}; done'
Restart=on-failure
RestartSec=1
"""


def _drivers(host: Host, release: str) -> list[str]:
    """Return the first watchdog's driver and its buses' drivers, if every watchdog is free and can be disarmed."""
    watchdogs = host.glob("/sys/class/watchdog/watchdog*")
    is_ours = host.exists(UNIT_PATH) and UNIT in (host.value("/proc/cmdline") or "")
    is_free = is_ours or all(host.value(f"{one}/state") == "inactive" for one in watchdogs)
    is_for_ever = any(host.value(f"{one}/nowayout") == "1" for one in watchdogs)
    is_for_ever |= b"CONFIG_WATCHDOG_NOWAYOUT=y" in (host.read_bytes(f"/boot/config-{release}") or b"")
    if not is_free or is_for_ever or host.exists("/run/watchdog.pid"):
        return []
    for one in watchdogs:
        if host.exists(f"{one}/device/driver/module"):
            return list(dict.fromkeys(drivers_beneath(host, f"{one}/device")))
    # Some drivers do not name their device. That they are on a bus tells them from the software watchdog.
    known = (name for name, files in module_files(host, release).items() if "/drivers/watchdog/" in files[0])
    return [name for name in known if watchdogs and host.names(f"/sys/module/{name}/drivers")][:1]


def initrd_files(host: Host, release: str, seconds: int) -> Files:
    """Return the script and drivers with which a trial's initrd feeds the watchdog for `seconds`, if one is usable."""
    # The initrds that these two tools make have a shell and modprobe.
    is_known = host.which("update-initramfs") or host.which("dracut")
    if not (is_known and systemd.is_running(host) and (drivers := _drivers(host, release))):
        return {}
    loadable = module_files(host, release)
    if drivers[0] not in loadable and drivers[0] not in built_in(host, release):
        return {}
    script = _SCRIPT.format(
        driver=drivers[0],
        buses=" ".join(name for name in reversed(drivers[1:]) if name in loadable),
        timeout=_TIMEOUT_SECONDS,
        rounds=max(seconds - _TIMEOUT_SECONDS, 0) // _FEEDING_SECONDS,
        pause=_FEEDING_SECONDS,
        path=_SCRIPT_PATH,
    )
    files = {
        _SCRIPT_PATH: (FILE, script.encode()),
        # modprobe looks under /lib or under /usr/lib, as it was built.
        "quietcore/usr": (stat.S_IFLNK | 0o777, b"."),
    }
    for name in ("modules.dep.bin", *(path for driver in drivers for path in loadable.get(driver, ()))):
        content = host.read_bytes(f"{modules_folder(host, release)}/{name}") or b""
        files[f"quietcore/lib/modules/{release}/{name}"] = (FILE, content)
    return files


def disarm(host: Host) -> None:
    """Stop the unit that feeds the hardware watchdog, which switches the watchdog off."""
    if host.exists(UNIT_PATH) and systemd.is_running(host):
        host.run("systemctl", "stop", "--", UNIT, check=False)
