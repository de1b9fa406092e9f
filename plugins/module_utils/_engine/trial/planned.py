"""What the stored plans ask of a trial boot: its loader, and what its entry adds to the default entry."""

from __future__ import annotations

from ..._machine import systemd
from ..._machine.host import Host
from ..._settings.loaders.base import Loader, Trial, trial_arguments
from ..._settings.loaders.detect import loader_class, no_trial
from ..._settings.loaders.table import LOADERS
from ..._settings.model import DRIFT, Context
from ..core import converge
from ..core.concerns import BOOT_CONCERNS
from ..core.plans import Plans, load_plans, settings_of
from . import archive, watchdog

# How long the initrd of a trial may take where no play has set a deadline.
_UNWATCHED_SECONDS = 900


def planned_loader(host: Host, plans: Plans) -> Loader | None:
    """Return the boot loader for which the stored plans, with `plans` laid over them, ask for a trial, or None."""
    current = {**load_plans(host, BOOT_CONCERNS), **plans}
    options = [
        one.options for name in BOOT_CONCERNS for one in settings_of(current.get(name)) if "trial" in one.options
    ]
    if host.in_container or not options or not all(one["trial"] and one["loader"] in LOADERS for one in options):
        return None
    return loader_class(options[-1]["loader"])(host, options[-1])


def trial_loader(host: Host, plans: Plans) -> Loader | None:
    """Return the boot loader if a trial boot is both planned and possible, and else None."""
    loader = planned_loader(host, plans)
    return None if loader is None or no_trial(loader) else loader


def trial_additions(loader: Loader, deadline: int | None) -> Trial:
    """Return the arguments and initrd that a trial adds to the default entry, and install its watchdog's unit."""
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
        host.replace(watchdog.UNIT_PATH, watchdog.UNIT_TEXT)
        return Trial(f"{arguments} {watchdog.ARGUMENTS}", archive.pack(files, watchdog.COMMAND))
    return Trial(arguments, archive.pack({}) if has_dracut else b"")


def boot_findings(host: Host) -> tuple[bool, bool]:
    """Return whether the stored boot plans wait for a reboot, and whether anything else is wrong with them."""
    rows = converge.compare(Context(host, "audit", allow_uboot_env=True), load_plans(host, BOOT_CONCERNS))
    return any(row["needs"] == "reboot" for row in rows), any(row["state"] == DRIFT or row["conflict"] for row in rows)
