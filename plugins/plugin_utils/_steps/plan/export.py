"""Writing an offline plan into rt_export_dir, for an image."""

from __future__ import annotations

import os
import shlex
from functools import partial
from pathlib import Path

from ....module_utils._errors import RtError
from ....module_utils._settings.loaders.u_boot_variables import variables_in
from ..._export.files import SCRIPT, U_BOOT, export_files
from ..._options import refuse
from ..._plan.build import HostPlan
from ..._report.files import host_folder, write_bytes
from ..session.session import Session


def _read_host(session: Session, variable: str) -> str:
    """Return a variable of the running host's U-Boot, or for no variable the line of its kernel."""
    root = shlex.quote((session.options["rt_fixture_root"] or "").rstrip("/"))
    if variable:
        command = f"PATH=${{root:+$root/stubs:}}$PATH:/usr/sbin:/sbin fw_printenv {shlex.quote(variable)}"
    else:
        command = 'printf cmdline= && cat "$root/proc/cmdline"'
    # A login can print lines of its own, and a terminal ends each with CRLF.
    printed = session.run_script(f"root={root}; echo; {command}").replace("\r\n", "\n")
    return variables_in(printed).get(variable, "") if variable else variables_in(printed).get("cmdline", "").strip()


def export(session: Session, plan: HostPlan) -> None:
    """Write the files for an image into rt_export_dir."""
    if not plan.inputs.machine["captured"]:
        problem = "rt_export_dir needs the archive that the playbook capture writes. Give that."
        raise refuse("rt_sysroot", session.options["rt_sysroot"], problem)
    if set(session.variables.get("ansible_run_tags", ["all"])) != {"all"} or session.variables.get("ansible_skip_tags"):
        raise RtError("rt_export_dir: an export is of the whole plan. Use rt_skip in place of --tags and --skip-tags.")
    folder = host_folder(Path(os.path.abspath(session.options["rt_export_dir"])), session.host)
    files, warnings = export_files(plan, session.dump, partial(_read_host, session), session.secrets)
    outcome = session.outcome
    outcome["text"]["warnings"] += warnings
    outcome["text"]["advice"] = "put rootfs/ into the image, and boot it with cmdline. Then run capture and audit"
    if not session.check_mode:
        (folder / U_BOOT).unlink(missing_ok=True)
        for name, text in files.items():
            # They can hold credentials, and values from a vault.
            write_bytes(folder / name, text.encode(errors="surrogateescape"), 0o700 if name == SCRIPT else 0o600)
        outcome["text"]["written"].append(str(folder))
