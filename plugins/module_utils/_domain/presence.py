"""Cheap checks for libvirt and stopped guests. The rest of this folder is imported only where libvirt runs."""

from __future__ import annotations

from .._machine.host import Host

_SOCKETS = ("/run/libvirt/libvirt-sock", "/run/libvirt/virtqemud-sock")
# The guests that we have shut down and not yet started again.
STOPPED_GUESTS = "/var/lib/quietcore/stopped-guests.json"


def is_present(host: Host) -> bool:
    """Tell whether this is a live host on which libvirt's socket exists."""
    return host.is_live and any(map(host.exists, _SOCKETS))


def has_guests_to_restart(host: Host) -> bool:
    return host.exists(STOPPED_GUESTS)
