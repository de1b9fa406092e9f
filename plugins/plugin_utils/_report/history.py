"""history.csv: a row for each tool and scenario of every measurement of one host."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterator
from pathlib import Path

from ...module_utils._machine.cpus import format_cpus
from . import latency
from .files import write_text

FILE = "history.csv"
_COLUMNS = (
    *("began", "label", "tool", "scenario", "cpus", "seconds", "samples"),
    *("max_us", "limit_us", "over_limit", "passed", "imported", "kernel"),
)

Row = dict[str, str]


def _cell(value: object) -> str:
    text = "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
    # A spreadsheet would run it as a formula.
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text


def _rows_of(document: latency.Document) -> Iterator[Row]:
    for run in document["runs"]:
        values = {
            **document,
            **run,
            "cpus": format_cpus(run["cpus"]),
            "seconds": run.get("elapsed") and round(run["elapsed"], 1),
            "samples": latency.samples_of(run),
            "imported": bool(document.get("imported")),
            "kernel": (document.get("machine") or {}).get("kernel", {}).get("release"),
        }
        yield {column: _cell(values.get(column)) for column in _COLUMNS}


def read(host_folder: Path) -> list[Row]:
    """The oldest first. Where the file is absent, they are worked out from the runs that are kept."""
    if (host_folder / FILE).exists():
        with (host_folder / FILE).open(encoding="utf-8-sig", newline="") as file:
            return [{column: row.get(column) or "" for column in _COLUMNS} for row in csv.DictReader(file)]
    paths = [path for folder in ("history", "runs") for path in host_folder.glob(f"{folder}/*/{latency.REPORT}")]
    rows = [row for document in filter(None, map(latency.read, paths)) for row in _rows_of(document)]
    return sorted(rows, key=lambda row: row["began"])


def add(host_folder: Path, document: latency.Document) -> None:
    """Before the measurement's own folder is written, which could otherwise count twice."""
    text = io.StringIO()
    writer = csv.DictWriter(text, _COLUMNS, lineterminator="\n")
    writer.writeheader()
    writer.writerows([*read(host_folder), *_rows_of(document)])
    write_text(host_folder / FILE, text.getvalue())


def maximum_of(row: Row) -> float | None:
    """None where the tool saw nothing over its threshold, or someone has edited the cell."""
    return float(row["max_us"]) if row["max_us"].replace(".", "", 1).isdecimal() else None


def is_of(row: Row, tool: str, scenario: str) -> bool:
    return (row["tool"], row["scenario"]) == (tool, _cell(scenario))
