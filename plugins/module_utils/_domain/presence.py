"""The little about guests that every host's run needs. The rest is imported only where libvirt is."""

from __future__ import annotations

from .._machine.host import Host

_SOCKETS = ("/run/libvirt/libvirt-sock", "/run/libvirt/virtqemud-sock")
# The guests that we have shut down and not yet started again.
STOPPED_GUESTS = "/var/lib/quietcore/stopped-guests.json"


def is_present(host: Host) -> bool:
    return host.is_live and any(map(host.exists, _SOCKETS))


def has_guests_to_restart(host: Host) -> bool:
    return host.exists(STOPPED_GUESTS)
