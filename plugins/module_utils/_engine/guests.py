"""The running guests around a reboot of their host."""

from __future__ import annotations

from .._domain import power
from .._domain.presence import has_guests_to_restart
from .._errors import RtError
from .._machine.locking import lock
from .._settings.domain_access import connect, require
from .._settings.model import Context


def running(context: Context) -> list[str]:
    if hypervisor := connect(context):
        return [name for name in hypervisor.names() if hypervisor.is_running(name)]
    # Without the Python binding, libvirt's status files still tell.
    return [path.rpartition("/")[2].removesuffix(".xml") for path in context.host.glob("/run/libvirt/qemu/*.xml")]


def stop(context: Context) -> None:
    names = running(context)
    if names and not context.allow_guest_restart:
        raise RtError(
            f"not rebooted, because domain {', '.join(names)} has started. Add -e rt_allow_guest_restart=true."
        )
    if names or connect(context):
        with lock(context.host):
            power.stop(context.host, require(context), names=names, seconds=context.shutdown_seconds, for_reboot=True)


def start(context: Context) -> None:
    if has_guests_to_restart(context.host):
        with lock(context.host):
            context.started += power.start_again(context.host, require(context))


def left_down(context: Context) -> list[str]:
    return power.left_down(context.host, connect(context))
