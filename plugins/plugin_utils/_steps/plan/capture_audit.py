"""The audit of a capture. A setting passes only on what the capture shows."""

from __future__ import annotations

import os
import re
from pathlib import Path

from ....module_utils._engine.core.rows import Row, row_of
from ....module_utils._errors import RtError
from ....module_utils._machine.kernel import Kernel
from ....module_utils._settings.model import DRIFT, OK, UNKNOWN, Finding, Setting
from ....module_utils._settings.values import summarise
from ..._capture.evidence import AuditedCapture, compare
from ..._capture.latest import Latest, require_latest
from ..._capture.manifest import MANIFEST, Manifest, read_manifest
from ..._export.files import is_needless
from ..._options import refuse
from ..._plan.build import HostPlan
from ..._report.changes import name_of
from ..._report.outcome import not_live
from ..session.session import Session

_NOT_SHOWN = "a capture does not show it. Audit the host itself, or add the setting to rt_skip"


def _require_provable_capture(session: Session) -> tuple[Manifest, Latest]:
    """Return the manifest and the record of the capture in rt_sysroot, or refuse one that cannot prove this host."""
    given = session.options["rt_sysroot"]
    archive = Path(os.path.abspath(session.find_file(given)))
    try:
        if not archive.is_file():
            raise RtError("an audit needs the archive that the playbook capture writes. Give that.")
        if not (content := session.dump.read_bytes(MANIFEST)):
            raise RtError("it does not say its host or what it looked for, as none by 2.0.0 does. Run capture again.")
        manifest = read_manifest(content)
        return manifest, require_latest(manifest, session.host, [session.folder, archive.parent])
    except RtError as error:
        raise refuse("rt_sysroot", given, str(error)) from error


def _kernel_finding(setting: Setting, kernel: Kernel) -> Finding:
    """Compare a captured kernel with the kernel setting: it must be PREEMPT_RT, and of any release that is named."""
    if not kernel["realtime"]:
        return Finding(DRIFT, "PREEMPT_RT", "another")
    if setting.value and setting.value != kernel["release"]:
        return Finding(DRIFT, setting.value, kernel["release"])
    return Finding(OK, "PREEMPT_RT", "PREEMPT_RT")


def _image_needs(concern: str, setting: Setting, daemons: list[str]) -> bool:
    """Return whether a setting matters on a machine that its image tunes, where these daemons run.

    The others install our engine, keep a value over a reboot as the image's script does, or rein in a daemon.
    """
    if set(re.findall(r"\w+", setting.target.lower())).intersection(daemons):
        return True
    return not is_needless(concern, setting)


def _explain_unknown(rows: list[Row]) -> list[str]:
    """Return one line for each reason why settings are unknown."""
    names: dict[str, list[str]] = {}
    for row in (row for row in rows if row["state"] == UNKNOWN and row["conflict"]):
        names.setdefault(row["note"], []).append(name_of(row["target"]))
    return [f"unknown: {summarise(targets)}: {note}" for note, targets in names.items()]


def audit_rows(session: Session, plan: HostPlan) -> list[Row]:
    """Compare the capture in rt_sysroot with the plan. What it does not show is unknown, and a fault."""
    manifest, latest = _require_provable_capture(session)
    planned = [(concern, Setting(**one)) for concern, part in plan.concerns.items() for one in part["settings"]]
    settings = [setting for _concern, setting in planned]
    evidence = AuditedCapture(session.dump.root, manifest, latest.key, settings)
    findings = compare(evidence, settings)
    rows = []
    for concern, setting in planned:
        if setting.kind == "kernel":
            rows.append(row_of(concern, setting, _kernel_finding(setting, plan.inputs.machine["kernel"])))
        elif setting.id in findings:
            rows.append(row_of(concern, setting, findings[setting.id]))
        elif setting.kind == "strangers":
            # No setting, but a list for the reader, which cannot fail the host's own audit either.
            session.warnings.append("a capture does not show which programs run on the isolated CPUs")
        elif not evidence.is_image or _image_needs(concern, setting, manifest["daemons"]):
            rows.append(row_of(concern, setting, Finding(UNKNOWN, note=_NOT_SHOWN, conflict=True)))
    outcome = session.outcome
    outcome["evidence"]["imported"] = True
    session.warnings.extend([f"compared the capture of {manifest['time']}, and not the host", *_explain_unknown(rows)])
    if not evidence.is_image:
        session.warnings.append("a capture shows the running kernel and its arguments, and not the next boot's")
    differs = any(row["state"] != UNKNOWN for row in not_live(rows))
    outcome["text"]["advice"] = "tune the host, or build its image anew from plan's rt_export_dir" if differs else ""
    return rows
