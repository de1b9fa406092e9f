"""What systemd knows about units."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

from .host import Host

UNIT_FOLDERS = (
    "/run/systemd/transient",
    "/run/systemd/generator.early",
    "/etc/systemd/system",
    "/run/systemd/system",
    "/run/systemd/generator",
    "/usr/local/lib/systemd/system",
    "/usr/lib/systemd/system",
    "/lib/systemd/system",
    "/run/systemd/generator.late",
)


class UnitState(NamedTuple):
    file_state: str
    active: bool
    # It is not still starting, or waiting to be started again.
    is_up: bool = False


def is_running(host: Host) -> bool:
    """Whether systemd is the host's running init system."""
    return host.exists("/run/systemd/system")


def unit_files(host: Host, unit: str) -> list[str]:
    """Return the files that define a unit, strongest first. A mask counts, and so does an instance's template."""
    names = dict.fromkeys((unit, re.sub(r"@.*(?=\.)", "@", unit)))
    paths = (f"{folder}/{name}" for name in names for folder in UNIT_FOLDERS)
    return [path for path in paths if host.is_link(path) or host.exists(path)]


def is_in_use(host: Host, unit: str) -> bool:
    """Whether a unit is enabled or running, and not masked. Only files are read, so a Dump answers too."""
    files = unit_files(host, unit)
    if not files or not host.read(files[0]):
        return False
    wants = (path for folder in UNIT_FOLDERS for path in host.glob(f"{folder}/*.wants"))
    is_enabled = any(host.is_link(f"{path}/{unit}") for path in wants)
    return is_enabled or host.is_link(f"/run/systemd/units/invocation:{unit}")


def unit_states(host: Host, units: Iterable[str]) -> dict[str, UnitState]:
    """Return whether each installed unit among `units` is enabled and active, from one systemctl call."""
    installed = [unit for unit in units if unit_files(host, unit)]
    if not installed or not is_running(host):
        return {}
    shown = host.run("systemctl", "show", "--property=UnitFileState,ActiveState", "--", *installed).stdout
    states = {}
    for unit, block in zip(installed, shown.strip().split("\n\n")):
        fields = dict(line.split("=", 1) for line in block.splitlines())
        now = fields["ActiveState"]
        states[unit] = UnitState(fields.get("UnitFileState", ""), now not in ("inactive", "failed"), now == "active")
    return states


def properties(host: Host, unit: str, *names: str) -> dict[str, str]:
    """Return the named properties of a systemd unit. Each is empty where systemd does not run."""
    if not is_running(host):
        return dict.fromkeys(names, "")
    shown = host.run("systemctl", "show", f"--property={','.join(names)}", "--", unit).stdout
    return {**dict.fromkeys(names, ""), **dict(line.split("=", 1) for line in shown.splitlines())}


def reload(host: Host) -> None:
    if is_running(host):
        host.run("systemctl", "daemon-reload")


def manager_affinity(host: Host) -> list[tuple[str, str]]:
    """Return the value and file of each CPUAffinity= in systemd's own configuration, in reading order."""
    folders = ("/usr/lib/systemd", "/usr/local/lib/systemd", "/run/systemd", "/etc/systemd")
    by_name = {path.rpartition("/")[2]: path for one in folders for path in host.glob(f"{one}/system.conf.d/*.conf")}
    return [
        (value.strip(), path)
        for path in ("/etc/systemd/system.conf", *(by_name[name] for name in sorted(by_name)))
        for value in re.findall(r"^[ \t]*CPUAffinity[ \t]*=(.*)", host.read(path) or "", re.MULTILINE)
    ]
