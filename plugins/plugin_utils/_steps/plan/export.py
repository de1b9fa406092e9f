"""Writing an offline plan into rt_export_dir, for an image."""

from __future__ import annotations

import os
import shlex
import tempfile
from functools import partial
from pathlib import Path

from ....module_utils._errors import RtError
from ....module_utils._settings.loaders.u_boot_variables import variables_in
from ..._capture.export import SCRIPT, U_BOOT, export_files
from ..._plan.build import HostPlan
from ..._report.files import host_folder, writing_in
from ..session.session import Session
from .offline import require_capture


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


def _write_for_owner(path: Path, text: str, mode: int) -> None:
    """Write a file that no other user can read at any moment. It can hold credentials, and values from a vault."""
    with writing_in(path.parent):
        descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
        try:
            with open(descriptor, "w", encoding="utf-8", errors="surrogateescape") as file:
                file.write(text)
            os.chmod(draft, mode)
            os.replace(draft, path)
        finally:
            Path(draft).unlink(missing_ok=True)


def export(session: Session, plan: HostPlan) -> None:
    """Write the files for an image into rt_export_dir."""
    require_capture(session, plan, "rt_export_dir")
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
            _write_for_owner(folder / name, text, 0o700 if name == SCRIPT else 0o600)
        outcome["text"]["written"].append(str(folder))
