"""The running guests around a reboot of their host."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress

from .._domain import power
from .._domain.presence import has_guests_to_restart
from .._errors import RtError
from .._machine.locking import lock
from .._settings.domain_access import connect, require
from .._settings.model import Context
from . import converge, state
from .items import work_for
from .rows import Row


def running(context: Context) -> list[str]:
    if hypervisor := connect(context):
        return [name for name in hypervisor.names() if hypervisor.is_running(name)]
    # Without the Python binding, libvirt's status files still tell.
    return [path.rpartition("/")[2].removesuffix(".xml") for path in context.host.glob("/run/libvirt/qemu/*.xml")]


def stop(context: Context, changing: Collection[str]) -> None:
    """`changing` names the domains that are to get a new definition before they start again."""
    names = running(context)
    if names and not context.allow_guest_restart:
        raise RtError(
            f"not rebooted, because domain {', '.join(names)} has started. Add -e rt_allow_guest_restart=true."
        )
    if names or connect(context):
        hypervisor = require(context)
        # The boot would also start those that someone has stopped on purpose.
        held = [name for name in hypervisor.names() if name in changing or name not in names]
        with lock(context.host):
            power.stop(
                context.host,
                hypervisor,
                names=names,
                seconds=context.shutdown_seconds,
                held=list(filter(hypervisor.autostart, held)),
            )


def start(context: Context, changing: Collection[str]) -> list[Row]:
    """Those in `changing` get their stored plan first, which spares them a second restart. Gives what that changed."""
    host = context.host
    rows = []
    if not has_guests_to_restart(host):
        return []
    with lock(host):
        items = work_for(context, {"domain": state.load_plan(host, "domain")}).items if changing else []
        by_name = {item.setting.target.removeprefix("domain "): item for item in items}

        def prepare(name: str) -> None:
            # What fails here is tried again, and reported, after the user's rt_domain_tasks.
            with suppress(RtError):
                if name in changing and name in by_name and not require(context).is_running(name):
                    rows.append(converge.converge(context, by_name[name]))

        context.started += power.start_again(host, require(context), prepare)
        converge.tidy(host)
    return [row for row in rows if row["changed"]]


def left_down(context: Context) -> list[str]:
    return power.left_down(context.host, connect(context))
