"""Reports on the controller."""

from __future__ import annotations

import calendar
import errno
import fcntl
import hashlib
import json
import os
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import quote

from ...module_utils._errors import RtError

FORMAT_VERSION = 1
SUMMARY = "summary.json"
JUNIT = "junit.xml"
PAGE = "report.html"
_LOCK = ".lock"
_LONGEST_NAME = 255
_TIME = "%Y-%m-%dT%H:%M:%SZ"
_CHECK_MODE_START = b'{\n "format_version": %d,\n "check_mode": true' % FORMAT_VERSION


def now() -> str:
    return time.strftime(_TIME, time.gmtime())


def seconds_since(moment: str) -> float:
    return time.time() - calendar.timegm(time.strptime(moment, _TIME))


def file_name(text: str) -> str:
    """Any text as one harmless component of a path."""
    name = quote(text, safe="@+=,", errors="surrogateescape")
    name = f"%2E{name[1:]}" if name.startswith(".") else name
    if len(name) > _LONGEST_NAME:
        return f"{name[:200]}~{hashlib.sha256(name.encode()).hexdigest()[:16]}"
    return name


def host_folder(report_dir: Path, host: str) -> Path:
    name = file_name(host)
    return report_dir / (name.replace(".", "%2E") if name.lower() in (SUMMARY, JUNIT, PAGE) else name)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode(errors="replace"))


@contextmanager
def writing_in(folder: Path) -> Iterator[None]:
    """Make a folder on the controller, and name it if its disk fills up. Python's error for that names no file."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise RtError(f"the controller cannot write in {folder}: {error.strerror}. Make room there.") from error


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other runs out of a folder of reports. One that does not exist has nothing to protect."""
    with ExitStack() as stack:
        # Nor has one that we may not write, where we can only be reading.
        if folder.is_dir() and os.access(folder, os.W_OK):
            # NFS locks only a file that is open for writing. Another user's may be ours to read alone.
            path = folder / _LOCK
            mode = "rb" if path.exists() and not os.access(path, os.W_OK) else "ab"
            fcntl.flock(stack.enter_context(path.open(mode)), fcntl.LOCK_EX)
        yield


def write_bytes(path: Path, content: bytes) -> None:
    draft = path.with_name(f".{path.name[:100]}.{threading.get_native_id()}")
    with writing_in(path.parent):
        draft.write_bytes(content)
        draft.replace(path)


def write_report(path: Path, document: Mapping[str, object], check_mode: bool = False) -> bool:
    """Write a JSON report. Check mode replaces no real run's report. False where one stood in the way."""
    if check_mode and path.exists() and not path.read_bytes().startswith(_CHECK_MODE_START):
        return False
    head = {"format_version": FORMAT_VERSION, **({"check_mode": True} if check_mode else {})}
    write_text(path, json.dumps({**head, **document, "time": now()}, indent=1) + "\n")
    return True
