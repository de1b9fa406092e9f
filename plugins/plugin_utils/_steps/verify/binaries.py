"""Measuring programs that come from the controller."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from ....module_utils._measure.tools.table import TOOLS
from ..._options import refuse
from ..session.session import Session

_LIMIT_MIB = 64
_ELF_MACHINES = {3: "i686", 21: "ppc64", 22: "s390x", 40: "armv7l", 62: "x86_64", 183: "aarch64", 243: "riscv64"}
_ALIASES = {
    "amd64": "x86_64",
    "arm64": "aarch64",
    "armhf": "armv7l",
    "armv6l": "armv7l",
    "ppc64le": "ppc64",
    "i386": "i686",
    "i586": "i686",
}
_ALSO_RUNS = {"x86_64": "i686", "aarch64": "armv7l"}


def _canonical_architecture(name: object) -> str:
    return _ALIASES.get(str(name).lower(), str(name).lower())


def _read_binary(session: Session, variable: str, given: object, machine: str) -> bytes:
    """Read a measuring program from the controller, and refuse one that is built for another architecture."""
    files = given if isinstance(given, Mapping) else {machine: given}
    if (name := {_canonical_architecture(key): path for key, path in files.items()}.get(machine)) is None:
        raise refuse(variable, given, f"there is no file for this host's architecture. Add one under {machine}.")
    path = Path(session.find_file(str(name)))
    if not path.is_file() or path.stat().st_size > _LIMIT_MIB * 2**20:
        raise refuse(variable, name, f"give a file on the controller, of at most {_LIMIT_MIB} MiB.")
    content = path.read_bytes()
    if content.startswith(b"\x7fELF") and machine in _ELF_MACHINES.values():
        number = int.from_bytes(content[18:20], "little" if content[5:6] == b"\1" else "big")
        built = _ELF_MACHINES.get(number, "an unknown one")
        if built not in (machine, _ALSO_RUNS.get(machine)):
            problem = f"it is built for another architecture: {built}, and this host is {machine}"
            raise refuse(variable, name, f"{problem}. Give a file for each.")
    return content


def binaries(session: Session, architecture: str, only: Collection[str] | None = None) -> dict[str, bytes]:
    """Return the content of each measuring program that the user supplies, by tool name."""
    found = {}
    for name, tool in TOOLS.items():
        given: Any = session.options
        for key in tool.binary_variable.split("."):
            given = (given or {}).get(key)
        if given and name in session.options["rt_verify_tools"] and (only is None or name in only):
            found[name] = _read_binary(session, tool.binary_variable, given, _canonical_architecture(architecture))
    return found
