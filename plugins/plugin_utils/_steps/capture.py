"""The step that saves a machine as one archive, with nothing on the host but a shell."""

from __future__ import annotations

import secrets

from ...module_utils._errors import RtError
from ...module_utils._machine.folders import CAPTURED
from ...module_utils._machine.topology import CPU
from .._capture import archive, records
from .._report.files import now, write_bytes
from .session import Session

FILE = "machine.tar.gz"


def capture(session: Session) -> None:
    outcome = session.outcome
    outcome["action"] = "capture"
    mark = f"@{secrets.token_hex(6)}"
    tree = records.read_output(session.run_script(records.script(session.options, mark)), mark, session.options)
    if not tree.files.get(f"{CPU}/online", "").strip():
        raise RtError(f"{CPU}/online cannot be read. Mount /sys, and check that the host has cat.")
    tree.files[CAPTURED] = f"{now()}\n"
    if not session.check_mode:
        write_bytes(session.folder / FILE, archive.pack(tree))
        outcome["written"].append(str(session.folder / FILE))
    outcome["advice"] = "give that file as rt_sysroot to plan, to audit, or to the roles in a container"
    outcome["checked"] = True
