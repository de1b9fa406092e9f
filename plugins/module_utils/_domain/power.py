"""Shutting guests down and starting exactly those again, with the debt kept on disk in between."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Sequence

from .._errors import RtError
from .._machine.host import Host
from .hypervisor import Hypervisor
from .presence import OWED


def _load(host: Host) -> dict[str, list[str]]:
    try:
        owed = json.loads(host.read(OWED) or '{"format_version": 1, "start": [], "autostart": []}')
        if owed["format_version"] > 1:
            raise RtError(f"{OWED} was written by a newer quietcore.linux. Upgrade the collection.")
        if not all(isinstance(name, str) for name in owed["start"] + owed["autostart"] + []):
            raise TypeError("a name is not text")
        return {"start": owed["start"], "autostart": owed["autostart"]}
    except (ValueError, LookupError, TypeError) as error:
        raise RtError(f"{OWED} is damaged. It lists guests that we shut down: start them, and delete it.") from error


def _owe(host: Host, start: Iterable[str], autostart: Iterable[str]) -> None:
    debt = {"format_version": 1, "start": sorted(start), "autostart": sorted(autostart)}
    host.replace(OWED, json.dumps(debt), 0o600)


def stop(host: Host, hypervisor: Hypervisor, names: Sequence[str], seconds: int, for_reboot: bool = False) -> None:
    """If one does not shut down in time, the others are started again."""
    if transient := [name for name in names if not hypervisor.is_persistent(name)]:
        raise RtError(
            f"domain {', '.join(transient)} is transient, so it could not be started again. "
            "Define it, or stop it yourself."
        )
    # A reboot would also start those that someone has stopped on purpose.
    held = [name for name in hypervisor.names() if for_reboot and name not in names and hypervisor.autostart(name)]
    owed = _load(host)
    if names or held:
        _owe(host, {*owed["start"], *names}, {*owed["autostart"], *held})
    for name in held:
        hypervisor.set_autostart(name, False)
    if stubborn := hypervisor.shut_down(names, seconds):
        start_again(host, hypervisor)
        # It may only be slow, and power off once this run has gone.
        _owe(host, stubborn, ())
        raise RtError(
            f"domain {', '.join(stubborn)} did not shut down in {seconds} s, and is never forced. "
            "A guest must answer the ACPI power button, or run qemu-guest-agent. "
            "Shut it down yourself, or raise rt_domain_shutdown_timeout. If it does go down, the next run starts it."
        )


def start_again(host: Host, hypervisor: Hypervisor) -> list[str]:
    owed, faults = _load(host), []
    names = [name for name in owed["start"] if hypervisor.has(name)]
    for name in set(owed["autostart"]).intersection(hypervisor.names()):
        hypervisor.set_autostart(name, True)
    for name in names:
        try:
            hypervisor.start(name)
        except RtError as error:
            faults.append(str(error))
    if down := [name for name in names if not hypervisor.is_running(name)]:
        raise RtError(f"domain {', '.join(down)} ran before, and stays down. {' '.join(faults)}")
    host.remove(OWED)
    # After a revert, this was the last of our files.
    host.remove_if_empty(os.path.dirname(OWED))
    return names


def left_down(host: Host, hypervisor: Hypervisor | None) -> list[str]:
    """The guests that we shut down, or kept from starting at boot, and that are still so."""
    owed = _load(host)
    if hypervisor is None:
        return sorted({*owed["start"], *owed["autostart"]})
    stopped = [name for name in owed["start"] if hypervisor.has(name) and not hypervisor.is_running(name)]
    return stopped + [name for name in owed["autostart"] if hypervisor.has(name) and not hypervisor.autostart(name)]
