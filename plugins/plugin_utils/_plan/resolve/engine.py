"""How a unit on the host starts the engine."""

from __future__ import annotations

import re

from ....module_utils._machine.folders import ORIGINALS, SPARE_ENGINE
from ..._options import refuse
from ..._program import DIGEST, INSTALLED
from ..model import BaseInputs


def can_install(inputs: BaseInputs, path: str, digest: str) -> bool:
    """Return whether a file can go into the engine's usual folder: that takes writes, or already has this content."""
    folder = inputs.machine["engine_folder"]
    return not folder["is_closed"] or folder["digests"].get(path) == digest


def engine_path(inputs: BaseInputs) -> str:
    """Return where the engine is installed on this host."""
    return INSTALLED if can_install(inputs, INSTALLED, DIGEST) else SPARE_ENGINE


def engine_command(inputs: BaseInputs, command: str) -> str:
    """Return the command line with which a systemd unit runs one of the engine's commands."""
    root = inputs.root
    for variable, path in (("ansible_python_interpreter", inputs.machine["python"]), ("rt_fixture_root", root or "/")):
        if not re.fullmatch(r"/[\w./+@-]*", path, re.ASCII):
            problem = "a unit file cannot hold this path as it is. Use one without spaces or special signs."
            raise refuse(variable, path, problem)
    return f"{inputs.machine['python']} -I {root}{engine_path(inputs)} {command}" + (f" --root {root}" if root else "")


def needed_paths(inputs: BaseInputs) -> tuple[str, ...]:
    """Return the paths that must be mounted for the engine to run: itself, its stored originals and Python."""
    return engine_path(inputs), ORIGINALS, inputs.machine["python"]


def late_mounts(inputs: BaseInputs) -> list[str]:
    """Return the mount points that the engine needs and that are mounted late in a boot."""
    paths = needed_paths(inputs)
    return [point for point in inputs.machine["late_mounts"] if any(f"{one}/".startswith(f"{point}/") for one in paths)]
