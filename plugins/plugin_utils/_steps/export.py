"""Writing an offline plan into rt_export_dir, for an image."""

from __future__ import annotations

import os
from pathlib import Path

from ...module_utils._errors import RtError
from .._capture.export import LEFT_OUT, SCRIPT, U_BOOT, export_files
from .._plan.build import HostPlan
from .._report.files import host_folder, write_text
from .offline import require_capture
from .session import Session


def export(session: Session, plan: HostPlan) -> None:
    """Write the files for an image into rt_export_dir."""
    require_capture(session, plan, "rt_export_dir")
    if set(session.variables.get("ansible_run_tags", ["all"])) != {"all"} or session.variables.get("ansible_skip_tags"):
        raise RtError("rt_export_dir: an export is of the whole plan. Use rt_skip in place of --tags and --skip-tags.")
    folder = host_folder(Path(os.path.abspath(session.options["rt_export_dir"])), session.host)
    files = export_files(plan, session.dump)
    outcome = session.outcome
    outcome["warnings"] += [f"not exported: {line}" for line in files[LEFT_OUT].splitlines()]
    outcome["advice"] = "put rootfs/ into the image, and boot it with cmdline. Then run capture and audit"
    if not session.check_mode:
        (folder / U_BOOT).unlink(missing_ok=True)
        for name, text in files.items():
            write_text(folder / name, text)
        (folder / SCRIPT).chmod(0o755)
        outcome["written"].append(str(folder))
