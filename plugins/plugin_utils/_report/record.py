"""The record of a host's measurements: the runs' own folders, in the order in which they were stored.

A host can have thousands, so an index keeps the few figures of each that the gate and the page need. An entry counts
only while its latency.json is unchanged, and the index can be deleted at any time.
"""

from __future__ import annotations

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from ...module_utils._errors import RtError
from ...module_utils._machine.cpus import format_cpus
from . import latency
from .files import sha256_hex, write_bytes
from .latency import Document
from .shape import DamagedReportError, damaged

_INDEX = ".index"
# Raised whenever an entry or the checks behind it change, so that an older index is dropped.
_INDEX_VERSION = b"1"
# The figures of one tool under one load, by the names of history.csv's columns.
Row = dict[str, Any]


class KeptRun(NamedTuple):
    # 0 for a run of 1.0.0 or 2.0.0. Those come first, and have only their time to order them.
    sequence: int
    began: str
    # Its folder, below the host's.
    place: str
    rows: list[Row]


class RunRecord(NamedTuple):
    # The oldest first.
    runs: list[KeptRun]
    # A message for each run that cannot be read.
    damage: list[str]

    @property
    def rows(self) -> list[Row]:
        """Return the rows of figures of all stored runs, oldest first."""
        return [row for run in self.runs for row in run.rows]

    @property
    def labelled(self) -> list[KeptRun]:
        """Return the latest run of each label, newest first."""
        return [run for run in reversed(self.runs) if run.place.startswith(f"{latency.LABELS}/") and run.rows]


def _rows_of(document: Document) -> list[Row]:
    """Return a row of history.csv for each tool and load in a latency.json."""
    return [
        {
            **{key: document.get(key) for key in ("began", "label", "passed", "sequence")},
            **{key: run.get(key) for key in ("tool", "scenario", "max_us", "limit_us", "over_limit")},
            "cpus": format_cpus(run["cpus"]),
            "seconds": run.get("elapsed") and round(run["elapsed"], 1),
            "samples": latency.samples_of(run),
            "imported": bool(document.get("imported")),
            "kernel": (document.get("machine") or {}).get("kernel", {}).get("release"),
            "assumed": "; ".join(run.get("assumed", ())),
        }
        for run in document["runs"]
    ]


def _read_index(host_folder: Path) -> dict[str, Any]:
    """Return a host's cached index of stored runs. It is empty if the file is absent, damaged or outdated."""
    try:
        checksum, _newline, body = (host_folder / _INDEX).read_bytes().partition(b"\n")
    except OSError:
        return {}
    return dict(json.loads(body)) if checksum == sha256_hex(_INDEX_VERSION + body) else {}


def _index_entry(path: str, known: dict[str, Any] | None) -> dict[str, Any]:
    """Return the index entry for a latency.json. Reuse the `known` entry if the file is unchanged."""
    try:
        status = os.stat(path)
    except OSError as error:
        raise DamagedReportError(f"{path} cannot be read: {error.strerror}") from error
    stamp = [status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]
    if known and known["stamp"] == stamp:
        return known
    if (document := latency.read(Path(path))) is None:
        raise damaged(Path(path), "it vanished while it was read")
    order = {"sequence": document.get("sequence", 0), "began": document.get("began", "")}
    return {"stamp": stamp, **order, "rows": _rows_of(document)}


def read(host_folder: Path, save_index: bool = True) -> RunRecord:
    """Read all stored measurements of a host. The caller holds the folder's lock, since another run may move them."""
    known = _read_index(host_folder)
    index = {}
    damage = []
    places = [
        f"{parent}/{entry.name}"
        for parent in (latency.HISTORY, latency.LABELS)
        if (host_folder / parent).is_dir()
        for entry in os.scandir(host_folder / parent)
        if entry.is_dir() and not entry.name.startswith(".")
    ]
    for place in places:
        try:
            index[place] = _index_entry(f"{host_folder}/{place}/{latency.REPORT}", known.get(place))
        except DamagedReportError as error:
            damage.append(str(error))
    if save_index and index != known:
        body = json.dumps(index).encode()
        # Without an index, the next reading only takes longer.
        with suppress(OSError, RtError):
            write_bytes(host_folder / _INDEX, b"\n".join((sha256_hex(_INDEX_VERSION + body), body)))
    runs = [KeptRun(entry["sequence"], entry["began"], place, entry["rows"]) for place, entry in index.items()]
    return RunRecord(sorted(runs), sorted(damage))
