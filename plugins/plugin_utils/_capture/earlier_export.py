"""What an earlier export did to a board's kernel arguments, so that the next one starts from the user's own."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ...module_utils._credentials import MASK
from ...module_utils._errors import RtError
from ...module_utils._machine.fixture import Dump
from ...module_utils._machine.folders import RUN
from ...module_utils._machine.kernel import split_arguments
from ...module_utils._settings.loaders.lines import edit, holds_edit, unedit
from .._secrets import Secrets, hide

RECORD = "/etc/quietcore/export.json"
INIT_SCRIPT = "/etc/init.d/S95quietcore"
# The record's name for the kernel's whole line. A variable of U-Boot's is under its own name.
LINE = "kernel command line"

# 2.0.0 kept no record. These are its arguments, in the order in which it put them at the end of a line.
_ISOLATION_IN_2_0_0 = (
    r" isolcpus=(?:managed_irq,)?domain,(?P<cpus>[\d,-]+)(?: nohz_full=(?P=cpus))? rcu_nocbs=(?P=cpus)"
    r" irqaffinity=[\d,-]+(?: skew_tick=1)?(?: psi=0)?"
)
_HARDWARE_IN_2_0_0 = (
    r"(?: mce=(?:ignore_ce|off))?(?: idle=poll| nohlt)?(?: processor\.max_cstate=1)?(?: (?:intel|amd)_pstate=disable)?"
    r"(?: pcie_aspm\.policy=performance)?(?: tsc=(?:nowatchdog|reliable))?"
    r"(?:(?: intel_iommu=on)? iommu=pt| iommu\.passthrough=1)?"
)


class Edit(NamedTuple):
    """What an export did to one line of arguments."""

    # Without any export's work.
    own: str
    # As the capture had it. A board keeps this line if it gets the new files, and its loader is left as it was.
    found: str
    exported: str


def record_of(edits: Mapping[str, Edit], secrets: Secrets) -> str:
    """Return the text of RECORD. It goes into the image, so each line is kept as the pieces around its secrets."""
    pieces = {
        name: {key: hide(line, secrets).split(MASK) for key, line in one._asdict().items()}
        for name, one in edits.items()
    }
    return json.dumps({"format_version": 1, "lines": pieces}, indent=1) + "\n"


def _is_edit(stored: object) -> bool:
    if not isinstance(stored, dict) or set(stored) != set(Edit._fields):
        return False
    return all(isinstance(line, list) and all(isinstance(one, str) for one in line) for line in stored.values())


def read_record(machine: Dump) -> dict[str, Edit]:
    """Return the edits of the export in a captured image, by the names of their lines."""
    if (text := machine.read(RECORD)) is None:
        return {}
    try:
        document = json.loads(text)
    except (ValueError, RecursionError):
        document = None
    lines = document.get("lines") if isinstance(document, dict) and document.get("format_version") == 1 else None
    if not isinstance(lines, dict) or LINE not in lines or not all(map(_is_edit, lines.values())):
        raise RtError(
            f"rt_export_dir: the board's {RECORD} is damaged, or from a later release, so its own kernel arguments "
            "cannot be told from an earlier export's. Restore that file or delete it, and capture again."
        )
    return {name: Edit(**{key: MASK.join(line) for key, line in one.items()}) for name, one in lines.items()}


def is_unrecorded_export(machine: Dump) -> bool:
    """Return whether the image has an export's script without its record, as all that 2.0.0 exported have."""
    return not machine.exists(RECORD) and (machine.exists(INIT_SCRIPT) or machine.exists(f"{RUN}/fixed-irqs"))


def without_recorded(line: str, name: str, record: Mapping[str, Edit]) -> str:
    """Return a line as it was before the recorded export. What someone has changed since then stays."""
    earlier = record.get(name, record[LINE])
    if split_arguments(line) in (split_arguments(earlier.exported), split_arguments(earlier.found)):
        return earlier.own
    # The user may have pasted the whole line into a variable that the export did not know.
    is_edited = name in record or holds_edit(line, earlier.own, earlier.exported)
    return unedit(line, earlier.own, earlier.exported) if is_edited else line


def without_unrecorded(line: str, extra: Sequence[str]) -> tuple[str, list[str]]:
    """Return a line without the run of arguments that 2.0.0 appended, and the arguments that were taken out.

    `extra` has the inventory's own, which followed that run. Those that the inventory no longer has cannot be known.
    """
    own, dashes, for_init = f" {line} ".partition(" -- ")
    own = own.rstrip()
    run = re.search(rf"{_ISOLATION_IN_2_0_0}{_HARDWARE_IN_2_0_0}(?!\S)", own)
    if not run:
        own = edit(own, (), [one for one in extra if one in split_arguments(own)])
        run = re.search(rf"{_HARDWARE_IN_2_0_0}$", own)
    if not run or not run[0]:
        return line, []
    return f"{own[: run.start()]}{own[run.end() :]}{dashes}{for_init}".strip(), run[0].split()
