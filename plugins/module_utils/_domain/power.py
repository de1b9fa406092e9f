"""Shutting guests down and starting exactly those again, with their names kept on disk in between."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterable, Sequence

from .._errors import RtError
from .._machine.host import Host
from .hypervisor import Hypervisor
from .presence import STOPPED_GUESTS


def _load(host: Host) -> dict[str, list[str]]:
    try:
        stopped = json.loads(host.read(STOPPED_GUESTS) or '{"format_version": 1, "start": [], "autostart": []}')
        if stopped["format_version"] > 1:
            raise RtError(f"{STOPPED_GUESTS} was written by a newer quietcore.linux. Upgrade the collection.")
        if not all(isinstance(name, str) for name in stopped["start"] + stopped["autostart"] + []):
            raise TypeError("a name is not text")
        return {"start": stopped["start"], "autostart": stopped["autostart"]}
    except (ValueError, LookupError, TypeError) as error:
        raise RtError(
            f"{STOPPED_GUESTS} is damaged. It lists guests that we shut down: start them, and delete it."
        ) from error


def _save(host: Host, start: Iterable[str], autostart: Iterable[str]) -> None:
    document = {"format_version": 1, "start": sorted(start), "autostart": sorted(autostart)}
    host.replace(STOPPED_GUESTS, json.dumps(document), 0o600)


def stop(host: Host, hypervisor: Hypervisor, names: Sequence[str], seconds: int, held: Sequence[str] = ()) -> None:
    """Shut guests down, and note them for starting again. Those in `held` do not start by themselves until then.

    If one does not shut down in time, the others are started again.
    """
    if transient := [name for name in names if not hypervisor.is_persistent(name)]:
        raise RtError(
            f"domain {', '.join(transient)} is transient, so it could not be started again. "
            "Define it, or stop it yourself."
        )
    stopped = _load(host)
    if names or held:
        _save(host, {*stopped["start"], *names}, {*stopped["autostart"], *held})
    for name in held:
        hypervisor.set_autostart(name, False)
    if stubborn := hypervisor.shut_down(names, seconds):
        start_again(host, hypervisor)
        # It may only be slow, and power off once this run has gone.
        _save(host, stubborn, ())
        raise RtError(
            f"domain {', '.join(stubborn)} did not shut down in {seconds} s, and is never forced. "
            "A guest must answer the ACPI power button, or run qemu-guest-agent. "
            "Shut it down yourself, or raise rt_domain_shutdown_timeout. If it does go down, the next run starts it."
        )


def start_again(host: Host, hypervisor: Hypervisor, prepare: Callable[[str], None] = lambda _name: None) -> list[str]:
    stopped = _load(host)
    faults = []
    names = [name for name in stopped["start"] if hypervisor.has(name)]
    for name in set(stopped["autostart"]).intersection(hypervisor.names()):
        hypervisor.set_autostart(name, True)
    for name in names:
        prepare(name)
        try:
            hypervisor.start(name)
        except RtError as error:
            faults.append(str(error))
    if down := [name for name in names if not hypervisor.is_running(name)]:
        raise RtError(f"domain {', '.join(down)} ran before, and stays down. {' '.join(faults)}")
    host.remove(STOPPED_GUESTS)
    # After a revert, this was the last of our files.
    host.remove_if_empty(os.path.dirname(STOPPED_GUESTS))
    return names


def left_down(host: Host, hypervisor: Hypervisor | None) -> list[str]:
    """The guests that we shut down, or kept from starting at boot, and that are still so."""
    stopped = _load(host)
    if hypervisor is None:
        return sorted({*stopped["start"], *stopped["autostart"]})
    down = [name for name in stopped["start"] if hypervisor.has(name) and not hypervisor.is_running(name)]
    return down + [name for name in stopped["autostart"] if hypervisor.has(name) and not hypervisor.autostart(name)]
