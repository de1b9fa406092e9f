"""The lock that every run holds while it changes a host."""

from __future__ import annotations

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

from .._errors import RtError
from .folders import RUN
from .host import Host

LOCK_SECONDS = 120


class BusyError(RtError):
    """Another run has held the host's lock for too long."""


@contextmanager
def lock(host: Host) -> Iterator[None]:
    """Hold the host's exclusive lock, and raise BusyError if it is not free within LOCK_SECONDS."""
    # The file is never removed, since a waiter would then hold a lock that a newcomer cannot see.
    descriptor = os.open(host.path(f"{RUN}.lock"), os.O_CREAT | os.O_RDWR | os.O_NOFOLLOW, 0o600)
    try:
        wait_for_lock(descriptor, "another run has been changing this host")
        yield
    finally:
        os.close(descriptor)


def wait_for_lock(descriptor: int, busy: str) -> None:
    """Take an open file's exclusive lock. After LOCK_SECONDS, raise a BusyError that starts with the words `busy`."""
    deadline = time.monotonic() + LOCK_SECONDS
    while not try_lock(descriptor):
        if time.monotonic() > deadline:
            raise BusyError(f"{busy} for over {LOCK_SECONDS} s. Run again when it has ended.")
        time.sleep(0.1)


def try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
