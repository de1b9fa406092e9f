"""Whether the engine can be installed in its usual folder, which is read-only on bootc and on many appliances."""

from __future__ import annotations

import hashlib
import os
from typing import TypedDict

from .folders import ENGINE_FOLDER, SPARE_ENGINE
from .host import Host


class EngineFolder(TypedDict):
    # It is on a read-only file system, or the engine has moved to its spare place because it once was.
    is_closed: bool
    # The SHA-256 of each file in it, by its path. Only where it is closed.
    digests: dict[str, str]


def is_read_only(host: Host, folder: str) -> bool:
    """Whether a folder is, or would be made, on a read-only file system. A copy of a machine does not show that."""
    while not host.exists(folder):
        folder = os.path.dirname(folder)
    return host.is_live and bool(os.statvfs(host.path(folder)).f_flag & os.ST_RDONLY)


def read_engine_folder(host: Host) -> EngineFolder:
    """Return whether the engine's usual folder is read-only, and if so the SHA-256 of each file in it."""
    is_closed = host.exists(SPARE_ENGINE) or is_read_only(host, ENGINE_FOLDER)
    paths = [path for path in host.glob(f"{ENGINE_FOLDER}/*") if os.path.isfile(host.path(path))] if is_closed else []
    digests = {path: hashlib.sha256(host.read_bytes(path) or b"").hexdigest() for path in paths}
    return EngineFolder(is_closed=is_closed, digests=digests)
