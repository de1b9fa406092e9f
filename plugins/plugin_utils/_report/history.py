"""history.csv: a row for each tool and scenario of every measurement of one host.

It is written from the runs' folders, for people and their spreadsheets. No verdict depends on it, and a file that
someone else has saved is never parsed: it is set aside whole.
"""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterable, Sequence
from itertools import count
from pathlib import Path

from .files import sha256_hex, write_bytes
from .record import Row

FILE = "history.csv"
# Holds the SHA-256 of the file as we last wrote it.
_DIGEST = ".history.sha256"
_COLUMNS_OF_2_0 = (
    *("began", "label", "tool", "scenario", "cpus", "seconds", "samples"),
    *("max_us", "limit_us", "over_limit", "passed", "imported", "kernel"),
)
_COLUMNS = (*_COLUMNS_OF_2_0, "assumed", "sequence")


def _csv_cell(value: object) -> str:
    """Format a value as a CSV cell on one line, which a spreadsheet does not run as a formula."""
    text = "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
    return re.sub(r"[\r\n]", " ", f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text)


def _csv_lines(rows: Iterable[Row], columns: Sequence[str]) -> list[bytes]:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows([columns, *([_csv_cell(row[key]) for key in columns] for row in rows)])
    return text.getvalue().encode(errors="replace").splitlines()


def _run_key(line: bytes) -> tuple[int, bytes]:
    """Return the sequence number and start time that identify the run in a line of history.csv."""
    return int(line.rpartition(b",")[2] or 0), line.partition(b",")[0]


def write(host_folder: Path, rows: list[Row]) -> Path | None:
    """Write history.csv, under the caller's lock. Rename an old file that was edited, and return its new path."""
    path = host_folder / FILE
    header, *lines = _csv_lines(rows, _COLUMNS)
    old = path.read_bytes() if path.exists() else b""
    aside = None
    if (host_folder / _DIGEST).exists() and (host_folder / _DIGEST).read_bytes() == sha256_hex(old):
        # The row of a run outlasts its folder.
        kept = set(map(_run_key, lines))
        lines = sorted([*(line for line in old.splitlines()[1:] if _run_key(line) not in kept), *lines], key=_run_key)
    elif not set(old.splitlines()) <= {header, *lines, *_csv_lines(rows, _COLUMNS_OF_2_0)}:
        aside = next(free for number in count(1) if not (free := host_folder / f"history-kept-{number}.csv").exists())
        path.rename(aside)
    content = b"\n".join([header, *lines, b""])
    write_bytes(path, content)
    write_bytes(host_folder / _DIGEST, sha256_hex(content))
    return aside
