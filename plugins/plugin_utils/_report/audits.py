"""Reads a host's audit.json for the HTML page, and builds the audit.json of a failure."""

from __future__ import annotations

from pathlib import Path

from . import latency
from .latency import Document
from .shape import DamagedReportError, read_report

REPORT = "audit.json"
_SHAPE = {
    **{"passed": bool, "time?": str, "reasons?": [str], "after_sequence?": int, "check_mode?": bool},
    **{"machine?": latency.MACHINE},
}


def failed(host_folder: Path, reason: str) -> Document:
    """Return the content of a failed audit's report: the reason, and the number of the measurement before it."""
    try:
        last = latency.read(host_folder / latency.REPORT) or {}
    except DamagedReportError:
        last = {}
    return {"passed": False, "reasons": [reason], "after_sequence": last.get("sequence", 0)}


def read(host_folder: Path) -> Document | None:
    """Load a host's audit.json. None if it is absent or from check mode. A damaged file counts as a failed audit."""
    try:
        document = read_report(host_folder / REPORT, _SHAPE)
    except DamagedReportError as error:
        return failed(host_folder, str(error))
    return None if document is None or document.get("check_mode") else {"reasons": [], **document}


def is_outdated(audit: Document, measurement: Document) -> bool:
    """Return whether a measurement has passed on the host after this audit, which makes its failure obsolete."""
    if not measurement["passed"] or measurement.get("imported"):
        return False
    if "after_sequence" in audit or "sequence" in measurement:
        return bool(measurement.get("sequence", 0) > audit.get("after_sequence", 0))
    # Both are of 1.0.0 or 2.0.0.
    return bool(measurement.get("time", "") > audit.get("time", ""))
