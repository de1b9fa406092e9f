"""Names, locks and writes the files on the controller."""

from __future__ import annotations

import errno
import fcntl
import hashlib
import json
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from datetime import datetime
from functools import partial
from pathlib import Path
from urllib.parse import quote

from ...module_utils._errors import RtError

FORMAT_VERSION = 1
SUMMARY = "summary.json"
JUNIT = "junit.xml"
PAGE = "report.html"
_LOCK = ".lock"
_LONGEST_NAME = 255
_ZONED_TIME = "%Y-%m-%dT%H:%M:%S%z"
_CHECK_MODE_START = b'{\n "format_version": %d,\n "check_mode": true' % FORMAT_VERSION


def now() -> str:
    """Return the current UTC time as reports give it, such as 2026-01-31T12:00:00Z."""
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())


def is_time(text: str) -> bool:
    """Return whether a text is a timestamp in the form that `now` returns."""
    try:
        datetime.strptime(text, _ZONED_TIME)
    except ValueError:
        return False
    return text.endswith("Z")


def seconds_since(timestamp: str) -> float:
    return time.time() - datetime.strptime(timestamp, _ZONED_TIME).timestamp()


def sha256_hex(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()


def file_name(text: str) -> str:
    """Escape any text so that it is a safe file name: no slash, no leading dot, and not too long."""
    name = quote(text, safe="@+=,", errors="surrogateescape")
    name = f"%2E{name[1:]}" if name.startswith(".") else name
    if len(name) > _LONGEST_NAME:
        return f"{name[:200]}~{sha256_hex(name.encode())[:16].decode()}"
    return name


def host_folder(report_dir: Path, host: str) -> Path:
    """Return the folder of a host's reports. Its name never clashes with the reports on all hosts."""
    name = file_name(host)
    return report_dir / (name.replace(".", "%2E") if name.lower() in (SUMMARY, JUNIT, PAGE) else name)


@contextmanager
def writing_in(folder: Path) -> Iterator[None]:
    """Create a folder, and turn a full disk during the block into an error that names it. Python's names no file."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise RtError(f"the controller cannot write in {folder}: {error.strerror}. Make room there.") from error


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold an exclusive lock on a folder of reports, to keep other runs out."""
    with ExitStack() as stack:
        # An absent folder has nothing to protect, and in a read-only folder we are only reading.
        if folder.is_dir() and os.access(folder, os.W_OK):
            # NFS locks only a file that is open for writing. Another user's lock file may be read-only for us.
            path = folder / _LOCK
            mode = "rb" if path.exists() and not os.access(path, os.W_OK) else "ab"
            fcntl.flock(stack.enter_context(path.open(mode)), fcntl.LOCK_EX)
        yield


def write_bytes(path: Path, content: bytes, mode: int = 0o666) -> None:
    """Replace a file atomically. The new content is at no moment more open than `mode` allows."""
    draft = path.with_name(f".{path.name[:100]}.{os.urandom(6).hex()}")
    with writing_in(path.parent):
        try:
            with open(draft, "xb", opener=partial(os.open, mode=mode)) as file:
                file.write(content)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode(errors="replace"))


def write_report(path: Path, document: Mapping[str, object], check_mode: bool = False) -> bool:
    """Write a JSON report, and return whether it was written. Check mode never replaces a real run's report."""
    if check_mode and path.exists() and not path.read_bytes().startswith(_CHECK_MODE_START):
        return False
    head = {"format_version": FORMAT_VERSION, **({"check_mode": True} if check_mode else {})}
    write_text(path, json.dumps({**head, **document, "time": now()}, indent=1) + "\n")
    return True
