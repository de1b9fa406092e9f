"""A new kernel or new arguments are booted once, and become the default only when that boot has passed.

The loader's own configuration holds the change from the start. Until it is kept, an entry of ours, made from the boot
that is running, overrides that default. Everything here runs under the lock.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..._machine import systemd
from ..._machine.folders import ORIGINALS
from ..._machine.host import Host
from ..._machine.kernel import CRASH_DUMP, boot_id, read_kernel, trial_mark
from ..._settings.file import HEADER
from ..._settings.loaders.base import TRIAL_TIMER, Loader, Trial, trial_arguments
from ..._settings.loaders.detect import loader_class, no_trial
from ..._settings.loaders.table import LOADERS
from ..._settings.model import DRIFT, Context, out_of_reach
from .. import converge, state
from . import archive, fallback, watchdog
from .network import read_network

_SERVICE = "quietcore-trial.service"
# A crash kernel has the trial's arguments, and must not be rebooted while it saves the dump.
_UNIT = f"""[Unit]
Description=Leave an unreached trial boot
DefaultDependencies=no
IgnoreOnIsolate=yes
ConditionPathExists=!{CRASH_DUMP}
"""
# How long the initrd of a trial may take where no play has set a deadline.
_UNWATCHED_SECONDS = 900


def read_record(host: Host) -> dict[str, Any]:
    """A record in format 1 can lack all but these three fields and `known`."""
    types = {"loader": str, "boot_id": str, "armed": bool}
    return state.load_document(host, state.TRIAL, remedy="Delete it, and run tune again.", types=types) or {}


def add_to_record(host: Host, **fields: object) -> None:
    state.save_document(host, state.TRIAL, document={**read_record(host), **fields}, mode=0o600)


def status(host: Host) -> str:
    """How the trial boot stands.

    Empty; "held" during a change; "staged" until the next boot; then "running" or, on the old entry, "returned".
    """
    if not (record := read_record(host)):
        return ""
    if not record["armed"]:
        return "held"
    if record["boot_id"] == boot_id(host):
        return "staged"
    return "running" if trial_mark(host) else "returned"


def has_fallen_back(host: Host) -> bool:
    """This boot has the old entry, although the change was written before it began."""
    record = read_record(host)
    return "plans" in record and record["boot_id"] != boot_id(host) and not trial_mark(host)


def end_fallback(host: Host) -> None:
    """A tune is about to apply the new plans again."""
    if host.exists(state.FALLEN_BACK):
        host.remove(state.FALLEN_BACK)
        if read_record(host):
            add_to_record(host, late_ones_restored=False)


def _wanted(host: Host, plans: Mapping[str, state.Plan | None]) -> Loader | None:
    current = {**state.load_plans(host, state.BOOTING), **plans}
    settings = [one for concern in state.BOOTING if (plan := current.get(concern)) for one in plan["settings"]]
    options = [one["options"] for one in settings if "trial" in one["options"]]
    if host.in_container or not options or not all(one["trial"] and one["loader"] in LOADERS for one in options):
        return None
    loader = loader_class(options[-1]["loader"])(host, options[-1])
    return None if no_trial(loader) else loader


def is_possible(host: Host) -> bool:
    return _wanted(host, {}) is not None


def _hold(loader: Loader, boot: state.Plan | None = None) -> None:
    """`boot` is the plan of the arguments that is about to be applied."""
    host = loader.host
    kernel = read_kernel(host)
    earlier = read_record(host)
    # A boot that is itself on trial is not yet known to be good.
    known = (trial_mark(host) and earlier.get("known")) or loader.entry_like(kernel["release"] or "", kernel["cmdline"])
    old_plans = earlier.get("plans") or fallback.stored_plans(host)
    if (began_in := earlier.get("began_in", boot_id(host))) == boot_id(host):
        old_plans.update(fallback.replaced_plans(host, boot))
    record = {
        "loader": loader.name,
        "options": {"variable": loader.options.get("variable", "")},
        "known": known,
        "plans": old_plans,
        "began_in": began_in,
        "network": earlier["network"] if trial_mark(host) and "network" in earlier else read_network(host),
        "boot_id": boot_id(host),
        "armed": False,
    }
    state.save_document(host, state.TRIAL, document=record, mode=0o600)
    loader.stage(str(known), None)


def _trial(loader: Loader, deadline: int | None) -> Trial:
    """Return what the trial adds to the default entry, and install the watchdog's unit if it has one."""
    host = loader.host
    entry = loader.default_entry()
    has_dracut = bool(host.which("dracut"))
    takes_archive = loader.takes_another_initrd()
    watched = deadline is not None
    timed = watched and systemd.is_running(host)
    arguments = trial_arguments(watched=watched, timed=timed, for_dracut=has_dracut and not takes_archive)
    if not (entry and takes_archive):
        return Trial(arguments)
    seconds = deadline or _UNWATCHED_SECONDS
    if loader.options.get("watchdog") and (files := watchdog.initrd_files(host, entry.release, seconds)):
        watchdog.install_unit(host)
        return Trial(f"{arguments} {watchdog.ARGUMENTS}", archive.pack(files, watchdog.COMMAND))
    return Trial(arguments, archive.pack({}) if has_dracut else b"")


def _arm(loader: Loader, deadline: int | None = None) -> None:
    """Make the next boot the trial. With a deadline, a play is watching."""
    host = loader.host
    _hold(loader)
    loader.stage(read_record(host)["known"], _trial(loader, deadline))
    add_to_record(host, armed=True, watched=deadline is not None)


def hold(host: Host, plans: Mapping[str, state.Plan | None]) -> None:
    """Make the running boot the default, so that half a change is never booted.

    Before the first write to the loader.
    """
    if loader := _wanted(host, plans):
        _hold(loader, plans.get("boot"))


def _findings(host: Host) -> tuple[bool, bool]:
    """Whether the stored boot plan waits for a reboot, and whether anything else is wrong with it."""
    rows = converge.compare(Context(host, "audit", allow_uboot_env=True), state.load_plans(host, state.BOOTING))
    return any(row["needs"] == "reboot" for row in rows), any(row["state"] == DRIFT or row["conflict"] for row in rows)


def offer(host: Host) -> None:
    """Make the next boot a trial of the change.

    After the last write. Whoever reboots the host next gets the trial, with no timer, since no play waits for it.
    """
    loader = _wanted(host, {})
    record = read_record(host)
    if record and loader is None:
        _clear(host)
    elif loader and record and not record["armed"]:
        waiting, wrong = _findings(host)
        if waiting and not wrong:
            _arm(loader)
        elif not wrong:
            _clear(host)


def offer_again(host: Host) -> None:
    """Give a change whose trial was abandoned another one."""
    hold(host, {})
    offer(host)


def set_deadline(host: Host, seconds: int) -> None:
    """Make the next boot a trial that ends by itself unless we reach it.

    Just before a reboot that the controller waits for.
    """
    if (loader := _wanted(host, {})) and (_findings(host)[0] or read_record(host)):
        units = {
            TRIAL_TIMER: f"{_UNIT}[Timer]\nOnBootSec={seconds}\nAccuracySec=1\n",
            _SERVICE: f"{_UNIT}SuccessAction=reboot\n[Service]\nType=oneshot\nExecStart=true\n",
        }
        _hold(loader)
        if systemd.is_running(host):
            for name, text in units.items():
                host.replace(f"/etc/systemd/system/{name}", HEADER + text)
        _arm(loader, seconds)


def is_timed(host: Host) -> bool:
    """The next boot is a trial that expects a play to reach it."""
    has_timer = host.exists(f"/etc/systemd/system/{TRIAL_TIMER}")
    return status(host) == "staged" and bool(read_record(host).get("watched", has_timer))


def clear_deadline(host: Host) -> None:
    """Take the timer off the coming trial.

    The reboot did not take place. Nobody would stop the timer after a later one.
    """
    if is_timed(host):
        if loader := _wanted(host, {}):
            _arm(loader)
        _remove_timer(host)


def _remove_timer(host: Host) -> None:
    for name in (TRIAL_TIMER, _SERVICE):
        host.remove(f"/etc/systemd/system/{name}")


def _loader_of(host: Host, record: Mapping[str, Any]) -> Loader:
    return loader_class(record["loader"])(host, record.get("options", {}))


def _check_clearing(host: Host) -> None:
    """Refuse to end a trial whose entry cannot be reached.

    Our entry and our mark are on the loader's partition, which may not be mounted.
    """
    if (record := read_record(host)) and not _loader_of(host, record).can_unstage():
        problem = f"the {record['loader']} configuration, which holds a trial boot, cannot be read"
        raise out_of_reach(problem, "Mount /boot and the EFI partition")


def reached(host: Host) -> None:
    if trial_mark(host) == "watched" and host.exists(f"/etc/systemd/system/{TRIAL_TIMER}"):
        host.run("systemctl", "stop", TRIAL_TIMER)


def keep(host: Host) -> bool:
    if good := status(host) == "running" and not any(_findings(host)):
        _clear(host)
    return good


def _clear(host: Host) -> None:
    reached(host)
    _check_clearing(host)
    _loader_of(host, read_record(host)).unstage()
    watchdog.remove_unit(host)
    _remove_timer(host)
    if trial_mark(host) and host.value("/proc/sys/kernel/panic") == "10":
        own = [one.removeprefix("panic=") for one in read_kernel(host)["cmdline"] if one.startswith("panic=")]
        host.set_value("/proc/sys/kernel/panic", own[-1] if own else "0")
    host.remove(state.TRIAL)
    host.remove_if_empty(ORIGINALS)
