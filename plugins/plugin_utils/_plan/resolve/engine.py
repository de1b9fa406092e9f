"""How a unit on the host starts the engine."""

from __future__ import annotations

import re

from ....module_utils._machine.folders import ORIGINALS
from ..._options import refuse
from ..._program import INSTALLED
from ..model import BaseInputs


def engine_command(inputs: BaseInputs, command: str) -> str:
    root = inputs.root
    for variable, path in (("ansible_python_interpreter", inputs.machine["python"]), ("rt_fixture_root", root or "/")):
        if not re.fullmatch(r"/[\w./+@-]*", path, re.ASCII):
            raise refuse(
                variable, path, "a unit file cannot hold this path as it is. Use one without spaces or special signs."
            )
    return f"{inputs.machine['python']} -I {root}{INSTALLED} {command}" + (f" --root {root}" if root else "")


def needed_paths(inputs: BaseInputs) -> tuple[str, ...]:
    return INSTALLED, ORIGINALS, inputs.machine["python"]


def late_mounts(inputs: BaseInputs) -> list[str]:
    """Those of the engine's file systems that the boot does not wait for."""
    paths = needed_paths(inputs)
    return [
        point
        for point in inputs.machine["late_mounts"]
        if any(path.startswith(f"{point}/") or path == point for path in paths)
    ]
