"""Undoes an earlier export's changes to a board's kernel arguments, so that the next starts from the user's own."""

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
from .._report.shape import Table, flaw_in, json_in
from .._secrets import Secrets, hide

RECORD = "/etc/quietcore/export.json"
INIT_SCRIPT = "/etc/init.d/S95quietcore"
# The record's name for the kernel's whole line. A variable of U-Boot's is under its own name.
LINE = "kernel command line"
_RECORD_SHAPE = {"format_version": int, "lines": Table(".*", Table(".*", [str]))}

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
    """A line of kernel arguments before and after an export."""

    # The user's own line, without the changes of any export.
    own: str
    # As the capture had it. A board keeps this line if it gets the new files, and its loader is left as it was.
    found: str
    exported: str


def record_of(edits: Mapping[str, Edit], secrets: Secrets) -> str:
    """Return the JSON text of export.json. It goes into the image, so it has only the pieces around each secret."""
    pieces = {
        name: {key: hide(line, secrets).split(MASK) for key, line in one._asdict().items()}
        for name, one in edits.items()
    }
    return json.dumps({"format_version": 1, "lines": pieces}, indent=1) + "\n"


def read_record(machine: Dump) -> dict[str, Edit]:
    """Read export.json from a captured image. Return the earlier export's edits, by the name of the edited line."""
    if (text := machine.read(RECORD)) is None:
        return {}
    document = json_in(text)
    is_readable = not flaw_in(document, _RECORD_SHAPE) and document["format_version"] == 1
    lines = document["lines"] if is_readable else {}
    if LINE not in lines or any(set(one) != set(Edit._fields) for one in lines.values()):
        raise RtError(
            f"rt_export_dir: the board's {RECORD} is damaged, or from a later release, so its own kernel arguments "
            "cannot be told from an earlier export's. Restore that file or delete it, and capture again."
        )
    return {name: Edit(**{key: MASK.join(line) for key, line in one.items()}) for name, one in lines.items()}


def is_unrecorded_export(machine: Dump) -> bool:
    """Return whether an image has an export's init script but no export.json, as after an export by 2.0.0."""
    return not machine.exists(RECORD) and (machine.exists(INIT_SCRIPT) or machine.exists(f"{RUN}/fixed-irqs"))


def without_recorded(line: str, name: str, record: Mapping[str, Edit]) -> str:
    """Undo the recorded export's changes to a line of kernel arguments. Later changes by others stay."""
    earlier = record.get(name, record[LINE])
    if split_arguments(line) in (split_arguments(earlier.exported), split_arguments(earlier.found)):
        return earlier.own
    # The user may have pasted the whole line into a variable that the export did not know.
    is_edited = name in record or holds_edit(line, earlier.own, earlier.exported)
    return unedit(line, earlier.own, earlier.exported) if is_edited else line


def without_unrecorded(line: str, extra: Sequence[str]) -> tuple[str, list[str]]:
    """Return a line of kernel arguments without those that 2.0.0's export appended, and the removed arguments."""
    own, dashes, for_init = f" {line} ".partition(" -- ")
    own = own.rstrip()
    run = re.search(rf"{_ISOLATION_IN_2_0_0}{_HARDWARE_IN_2_0_0}(?!\S)", own)
    if not run:
        # The inventory's own arguments followed ours. Those that it has dropped since cannot be recognised.
        own = edit(own, (), [one for one in extra if one in split_arguments(own)])
        run = re.search(rf"{_HARDWARE_IN_2_0_0}$", own)
    if not run or not run[0]:
        return line, []
    return f"{own[: run.start()]}{own[run.end() :]}{dashes}{for_init}".strip(), run[0].split()
