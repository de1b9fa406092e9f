"""The system calls behind Host's reads and safe writes. Paths here are real paths on disk."""

from __future__ import annotations

import errno
import os

DRAFT_SUFFIX = ".quietcore-new"
# These attributes vouch for the old content, so the kernel makes them anew.
_CONTENT_ATTRIBUTES = ("security.ima", "security.evm")


def read_up_to(descriptor: int, limit: int, is_knob: bool) -> bytes:
    """Read a file to its end, or to `limit` bytes. A short kernel knob comes whole, and needs no second read."""
    data = chunk = os.read(descriptor, min(limit, 4096 if is_knob else 65536))
    if is_knob and len(data) < 1024 and data.endswith(b"\n"):
        return data
    chunks = [data]
    while chunk and (limit := limit - len(chunk)) > 0:
        chunks.append(chunk := os.read(descriptor, min(limit, 65536)))
    return b"".join(chunks)


def copy_metadata(source: str, descriptor: int) -> None:
    """Copy a file's owner, mode and extended attributes, such as its SELinux label and ACL, to an open file."""
    old = os.stat(source)
    os.fchown(descriptor, old.st_uid, old.st_gid)
    try:
        attributes = {name: os.getxattr(source, name) for name in os.listxattr(source)}
        # A new file takes its folder's default ACL, which the old one may not have had.
        if "system.posix_acl_access" in set(os.listxattr(descriptor)) - set(attributes):
            os.removexattr(descriptor, "system.posix_acl_access")
        for name in attributes.keys() - _CONTENT_ATTRIBUTES:
            os.setxattr(descriptor, name, attributes[name])
    except OSError as error:
        # FAT, as on an ESP, has none to set.
        if error.errno != errno.EOPNOTSUPP:
            raise
    os.fchmod(descriptor, old.st_mode & 0o7777)


def draft_path(target: str) -> str:
    # Hidden and with a suffix of its own, so that no "*.conf" reader picks it up after a crash.
    return os.path.join(os.path.dirname(target), f".{os.path.basename(target)}{DRAFT_SUFFIX}")


def fsync_path(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
