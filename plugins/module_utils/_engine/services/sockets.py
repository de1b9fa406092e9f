"""The sockets of our units: those for device events, and a socket that keeps packet timestamps switched on."""

from __future__ import annotations

import errno
import os
import select
import socket
from contextlib import suppress

from ..._machine.host import Host

_SO_TIMESTAMP = 29
_SOL_NETLINK = 270
_NETLINK_NO_ENOBUFS = 5
_FIRST_DESCRIPTOR = 3
# The netlink families.
_ROUTES = 0
_DEVICE_EVENTS = 15


def drain_events() -> None:
    """Empty the netlink sockets that systemd hands over. Whatever arrives after this starts another run."""
    for descriptor in range(_FIRST_DESCRIPTOR, _FIRST_DESCRIPTOR + int(os.environ.get("LISTEN_FDS", "0"))):
        with socket.socket(fileno=descriptor) as events:
            drain(events)


def start_event_run(host: Host) -> None:
    """Start the service that applies the settings of devices again, and wait for it."""
    host.run("systemctl", "start", "--", "quietcore-devices.service", check=False)


def listen(host: Host) -> None:
    """Start the device-event service after each device event, where SELinux forbids systemd to listen for us."""
    sockets = [socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, family) for family in (_ROUTES, _DEVICE_EVENTS)]
    for events in sockets:
        events.bind((0, 1))
    while True:
        for events in sockets:
            drain(events)
        start_event_run(host)
        select.select(sockets, [], [])


def drain(events: socket.socket) -> None:
    """Read and drop every waiting event."""
    # Lost events do not matter, since a run looks at everything. But systemd gives up a socket that reports them.
    events.setsockopt(_SOL_NETLINK, _NETLINK_NO_ENOBUFS, 1)
    with suppress(BlockingIOError):
        while True:
            try:
                events.recv(65536, socket.MSG_DONTWAIT)
            except OSError as error:
                if error.errno != errno.ENOBUFS:
                    raise


def hold(host: Host) -> None:
    """Keep one timestamping socket open for ever, so that the kernel's packet timestamps stay switched on."""
    # The first such socket to open, and the last to close, make the kernel patch its own code, which interrupts every
    # CPU. This socket is bound to nothing, and is handed to `sleep` so that no Python stays in memory.
    held = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    if host.owns_its_kernel():
        held.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMP, 1)
    held.set_inheritable(True)
    os.execv(host.locate("sleep"), ["sleep", "2147483647"])
