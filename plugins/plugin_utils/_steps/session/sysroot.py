"""The copy of a machine in rt_sysroot: a capture, or a folder."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import cast

from ....module_utils._engine.description import describe
from ....module_utils._engine.messages import Description
from ....module_utils._engine.survey.virtualisation import WantedParts
from ....module_utils._errors import RtError
from ....module_utils._machine.facts import Machine
from ....module_utils._machine.fixture import Dump
from ....module_utils._settings.model import Context
from ..._capture.checked_dump import CheckedDump
from ..._options import refuse
from .scratch import Scratch

_SOFTWARE = ("distribution", "distribution_version", "init", "python", "engine_folder", "selinux", "late_mounts")
_ADVICE = "Give the archive that the playbook capture writes, or a folder with a machine's proc/ and sys/."


def open_dump(given: str, find_file: Callable[[str], str], scratch: Scratch) -> Dump:
    """Open the folder or the capture's archive that rt_sysroot names, or refuse it."""
    path = os.path.abspath(find_file(given))
    try:
        if not os.path.isfile(path):
            return CheckedDump(path)
        from ..._capture.archive import unpack  # noqa: PLC0415 - only a run with an archive should pay for tarfile

        return CheckedDump(str(scratch.unpacked(Path(path), unpack)))
    except RtError as error:
        raise refuse("rt_sysroot", given, f"{error} {_ADVICE}") from error


def describe_dump(given: str, machine: Dump, wanted: WantedParts) -> Description:
    """Return the description of the machine in rt_sysroot, or refuse a copy that cannot be read."""
    try:
        seen = describe(Context(machine), {**wanted, "domains": True, "interfaces": True, "other_writers": True})
        unit = machine.read("/etc/systemd/system/quietcore.service") or ""
    except OSError as error:
        path = str(error.filename).removeprefix(machine.root)
        raise refuse("rt_sysroot", given, f"its file {path} cannot be read: {error.strerror}. {_ADVICE}") from error
    except RtError as error:
        raise refuse("rt_sysroot", given, f"{error} {_ADVICE}") from error
    # The plan is for the machine itself, and not for this folder or the controller's Python.
    python = re.search(r"^ExecStart=(/\S*python[\d.]*) ", unit, re.MULTILINE)
    seen["machine"]["python"] = python[1] if python else "/usr/bin/python3"
    seen["root"] = ""
    return seen


def stand_in(other: Description, container: Description) -> None:
    """Put another machine's hardware and kernel into a container's description, and keep its own software."""
    own = {key: value for key, value in container["machine"].items() if key in _SOFTWARE}
    container["machine"] = cast(
        "Machine", {**other["machine"], **own, "container": True, "stray_container_mark": False}
    )
    libvirt = container["virtualisation"]
    domains = other["virtualisation"]["domains"]
    if libvirt["emulated"]:
        for summary in domains.values():
            summary["type"] = "qemu"
    container["virtualisation"] = {
        **other["virtualisation"],
        "emulated": libvirt["emulated"],
        "daemons": libvirt["daemons"],
        "lacking_apparmor_rules": libvirt["lacking_apparmor_rules"],
        "domains": {**domains, **libvirt["domains"]},
        "planned": libvirt["planned"] or other["virtualisation"]["planned"],
    }
    container["interfaces"] = other["interfaces"]
    container["movable_interrupts"] = other["movable_interrupts"]
    container["isolated_so_far"] = other["isolated_so_far"]
