"""The record of a host's latest attempt at a capture, which says whether an archive may be audited."""

from __future__ import annotations

import json
from pathlib import Path
from typing import NamedTuple

from ...module_utils._errors import RtError
from .._report.files import seconds_since, write_bytes
from .._report.shape import flaw_in, json_in
from .manifest import Manifest

RECORD = "latest-capture.json"
FRESH_SECONDS = 86400
# The clocks of two controllers may differ by this much.
_SKEW_SECONDS = 300
_AGAIN = "Run capture again."


class Latest(NamedTuple):
    # The archive's checksum. Empty from the start of an attempt until it has succeeded.
    checksum: str = ""
    # The key for the digests that stand for secrets in the archive.
    key: str = ""


def record(folder: Path, latest: Latest) -> None:
    """Write latest-capture.json into a host's folder of reports. Only its owner can read it, because of the key."""
    write_bytes(folder / RECORD, f"{json.dumps(latest._asdict())}\n".encode(), 0o600)


def require_latest(manifest: Manifest, host: str, folders: list[Path]) -> Latest:
    """Return the latest-capture record in `folders`. Refuse a capture that is another host's, stale or superseded."""
    if manifest["host"] != host:
        raise RtError(
            f"it is a capture of {manifest['host']}, and cannot prove {host}. Use --limit, or give each its own."
        )
    age = seconds_since(manifest["time"])
    if age > FRESH_SECONDS:
        raise RtError(f"it was captured at {manifest['time']}, over a day ago. {_AGAIN}")
    if age < -_SKEW_SECONDS:
        raise RtError(f"its time, {manifest['time']}, lies in the future. Set the controller's clock. {_AGAIN}")
    records = []
    for path in (folder / RECORD for folder in folders if (folder / RECORD).exists()):
        if flaw_in(found := json_in(path.read_bytes()), dict.fromkeys(Latest._fields, str)):
            raise RtError(f"{path} is damaged, so nothing shows that this is the latest capture. {_AGAIN}")
        records.append(Latest(found["checksum"], found["key"]))
    if not records:
        raise RtError(f"neither its folder nor {folders[0]} has the {RECORD} that shows it to be the latest. {_AGAIN}")
    if not all(latest.checksum for latest in records):
        raise RtError(f"a later capture of {host} has failed, so this one may be out of date. {_AGAIN}")
    if any(latest.checksum != manifest["checksum"] for latest in records):
        raise RtError(f"it is not the latest capture of {host}. Give that one.")
    return records[0]
