"""A new kernel or new arguments are booted once, and become the default only when the controller says so.

The loader's own configuration holds the change from the start. Until it is kept, an entry of ours, made from the boot
that is running, overrides that default. Everything here runs under the lock.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .._machine import systemd
from .._machine.folders import ORIGINALS
from .._machine.host import Host
from .._machine.kernel import TRIAL_MARK, boot_id, read_kernel
from .._settings.file import HEADER
from .._settings.loaders.base import Loader
from .._settings.loaders.detect import LOADERS, no_trial
from .._settings.model import DRIFT, Context, out_of_reach
from . import converge, state

_TIMER = state.TRIAL_TIMER
_SERVICE = "quietcore-trial.service"
# These make a panic, and a failure in either kind of initrd, end in a reboot.
_ARGUMENTS = "panic=10 rd.shell=0 rd.emergency=reboot"
_UNIT = "[Unit]\nDescription=Leave an unreached trial boot\nDefaultDependencies=no\nIgnoreOnIsolate=yes\n"


def _record(host: Host) -> dict[str, Any]:
    types = {"loader": str, "boot_id": str, "armed": bool}
    return state.load_document(host, state.TRIAL, remedy="Delete it, and run tune again.", types=types) or {}


def status(host: Host) -> str:
    """How the trial boot stands.

    Empty; "held" during a change; "staged" until the next boot; then "running" or, on the old entry, "returned".
    """
    if not (record := _record(host)):
        return ""
    if not record["armed"]:
        return "held"
    if record["boot_id"] == boot_id(host):
        return "staged"
    return "running" if _mark(host) else "returned"


def _mark(host: Host) -> str:
    words = (host.value("/proc/cmdline") or "").split()
    return next((word.partition("=")[2] for word in words if word.startswith(f"{TRIAL_MARK}=")), "")


def _wanted(host: Host, plans: Mapping[str, state.Plan | None]) -> Loader | None:
    current = {**state.load_plans(host, state.BOOTING), **plans}
    settings = [one for concern in state.BOOTING if (plan := current.get(concern)) for one in plan["settings"]]
    options = [one["options"] for one in settings if "trial" in one["options"]]
    if host.in_container or not options or not all(one["trial"] and one["loader"] in LOADERS for one in options):
        return None
    loader = LOADERS[options[-1]["loader"]](host, options[-1])
    return None if no_trial(loader) else loader


def _stage(loader: Loader, extra: str | None) -> None:
    host = loader.host
    kernel = read_kernel(loader.host)
    # A boot that is itself on trial is not yet known to be good.
    known = (_mark(host) and _record(host).get("known")) or loader.entry_like(
        kernel["release"] or "", kernel["cmdline"]
    )
    record = {"loader": loader.name, "known": known, "boot_id": boot_id(host), "armed": extra is not None}
    state.save_document(host, state.TRIAL, document={**record, "armed": False}, mode=0o600)
    loader.stage(str(known), extra)
    if extra is not None:
        state.save_document(host, state.TRIAL, document=record, mode=0o600)


def hold(host: Host, plans: Mapping[str, state.Plan | None]) -> None:
    """Make the running boot the default, so that half a change is never booted.

    Before the first write to the loader.
    """
    if loader := _wanted(host, plans):
        _stage(loader, None)


def _findings(host: Host) -> tuple[bool, bool]:
    """Whether the stored boot plan waits for a reboot, and whether anything else is wrong with it."""
    rows = converge.compare(Context(host, "audit", allow_uboot_env=True), state.load_plans(host, state.BOOTING))
    return any(row["needs"] == "reboot" for row in rows), any(row["state"] == DRIFT or row["conflict"] for row in rows)


def offer(host: Host) -> None:
    """Make the next boot a trial of the change.

    After the last write. Whoever reboots the host next gets the trial, with no timer, since no play waits for it.
    """
    loader = _wanted(host, {})
    record = _record(host)
    if record and loader is None:
        _clear(host)
    elif loader and record and not record["armed"]:
        waiting, wrong = _findings(host)
        if waiting and not wrong:
            _stage(loader, f"{TRIAL_MARK}=unwatched {_ARGUMENTS}")
        elif not wrong:
            _clear(host)


def set_deadline(host: Host, seconds: int) -> None:
    """Make the next boot a trial that ends by itself unless we reach it.

    Just before a reboot that the controller waits for.
    """
    if (loader := _wanted(host, {})) and (_findings(host)[0] or _record(host)):
        units = {
            _TIMER: f"{_UNIT}[Timer]\nOnBootSec={seconds}\nAccuracySec=1\n",
            _SERVICE: f"{_UNIT}SuccessAction=reboot\n[Service]\nType=oneshot\nExecStart=true\n",
        }
        hold(host, {})
        if timed := systemd.is_running(host):
            for name, text in units.items():
                host.replace(f"/etc/systemd/system/{name}", HEADER + text)
        how = f"watched systemd.wants={_TIMER}" if timed else "unwatched"
        _stage(loader, f"{TRIAL_MARK}={how} {_ARGUMENTS}")


def is_timed(host: Host) -> bool:
    """The next boot would start the timer."""
    return status(host) == "staged" and host.exists(f"/etc/systemd/system/{_TIMER}")


def clear_deadline(host: Host) -> None:
    """Take the timer off the coming trial.

    The reboot did not take place. Nobody would stop the timer after a later one.
    """
    if is_timed(host):
        if loader := _wanted(host, {}):
            _stage(loader, f"{TRIAL_MARK}=unwatched {_ARGUMENTS}")
        _remove_timer(host)


def _remove_timer(host: Host) -> None:
    for name in (_TIMER, _SERVICE):
        host.remove(f"/etc/systemd/system/{name}")


def _check_clearing(host: Host) -> None:
    """Refuse to end a trial whose entry cannot be reached.

    Our entry and our mark are on the loader's partition, which may not be mounted.
    """
    if (record := _record(host)) and not LOADERS[record["loader"]](host, {}).can_unstage():
        problem = f"the {record['loader']} configuration, which holds a trial boot, cannot be read"
        raise out_of_reach(problem, "Mount /boot and the EFI partition")


def reached(host: Host) -> None:
    if _mark(host) == "watched" and host.exists(f"/etc/systemd/system/{_TIMER}"):
        host.run("systemctl", "stop", _TIMER)


def keep(host: Host) -> bool:
    if good := status(host) == "running" and not any(_findings(host)):
        _clear(host)
    return good


def _clear(host: Host) -> None:
    reached(host)
    _check_clearing(host)
    LOADERS[_record(host)["loader"]](host, {}).unstage()
    _remove_timer(host)
    if _mark(host) and host.value("/proc/sys/kernel/panic") == "10":
        own = [one.removeprefix("panic=") for one in read_kernel(host)["cmdline"] if one.startswith("panic=")]
        host.set_value("/proc/sys/kernel/panic", own[-1] if own else "0")
    host.remove(state.TRIAL)
    host.remove_if_empty(ORIGINALS)
