"""Stops the running guests before a reboot of their host, and starts them afterwards."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress

from .._domain import power
from .._domain.presence import has_guests_to_restart
from .._domain.recovery import Changes
from .._errors import RtError
from .._machine.host import Host
from .._machine.locking import lock
from .._settings.guests.domain_access import connect, require
from .._settings.model import Context, Setting, domain_name
from .core import converge
from .core.items import work_for
from .core.ledger import Ledger
from .core.plans import load_plan
from .core.rows import Row


class _Records:
    """The ledger's entries for guests. It is read at each use, since a guest's `apply` writes it in between."""

    def __init__(self, host: Host) -> None:
        self._host = host

    def entry(self, name: str) -> power.Entry:
        """Return a guest's setting with its original values, or an empty entry if the ledger has none."""
        # A damaged ledger must keep no guest down.
        with suppress(RtError):
            ledger = Ledger(self._host, "domain")
            for setting in ledger.settings():
                if setting.kind == "domain" and domain_name(setting.target) == name:
                    return {**vars(setting), "keys": ledger.record(setting).keys}
        return {}

    def remember(self, entry: power.Entry, changes: Changes) -> None:
        """Record original values in the ledger, for the guest's setting in `entry`."""
        setting = Setting(**{field: value for field, value in entry.items() if field != "keys"})
        Ledger(self._host, "domain").record(setting).remember(changes)


def running_guest_names(context: Context) -> list[str]:
    if hypervisor := connect(context):
        return [name for name in hypervisor.names() if hypervisor.is_running(name)]
    # Without the Python binding, libvirt's status files still tell.
    return [path.rpartition("/")[2].removesuffix(".xml") for path in context.host.glob("/run/libvirt/qemu/*.xml")]


def stop(context: Context, changing: Collection[str]) -> None:
    """Shut down the guests before the host's reboot. `changing` names those that get a new definition meanwhile."""
    names = running_guest_names(context)
    if names and not context.allow_guest_restart:
        raise RtError(
            f"not rebooted, because domain {', '.join(names)} has started. Add -e rt_allow_guest_restart=true."
        )
    if names or connect(context):
        hypervisor = require(context)
        idle = [name for name in hypervisor.names() if name not in names]
        missed = [name for name in idle if hypervisor.autostart(name) and hypervisor.has_failed_to_start(name)]
        # A guest that has failed to start with the host gets another try: by us if it changes, or else by the boot.
        names += [name for name in missed if name in changing]
        # The boot would also start the guests that someone has stopped on purpose.
        held = [name for name in hypervisor.names() if name in changing or name not in names + missed]
        with lock(context.host):
            guests = power.Power(context.host, hypervisor, _Records(context.host), context.started)
            guests.stop(names, context.shutdown_seconds, held=list(filter(hypervisor.autostart, held)))


def start(context: Context, changing: Collection[str]) -> list[Row]:
    """Restart the guests after the host's reboot, applying the plans of `changing` first, and return the changes."""
    host = context.host
    rows = []
    if not has_guests_to_restart(host):
        return []
    with lock(host):
        items = work_for(context, {"domain": load_plan(host, "domain")}).items if changing else []
        by_name = {domain_name(item.setting.target): item for item in items}

        def apply_plan_before_start(name: str) -> None:
            # This spares the guest a second restart. What fails here is retried and reported after rt_domain_tasks.
            with suppress(RtError, OSError):
                if name in changing and name in by_name and not require(context).is_running(name):
                    rows.append(converge.converge(context, by_name[name]))

        try:
            power.Power(host, require(context), _Records(host), context.started).start_again(apply_plan_before_start)
        finally:
            converge.tidy(host)
    return [row for row in rows if row["changed"]]
