"""The mounted file systems, and those that are not there early in a boot."""

from __future__ import annotations

import re
from typing import NamedTuple

from .host import Host

_NETWORK = re.compile(r"(fuse\.)?(nfs4?|cifs|smb3|smbfs|ceph|glusterfs|sshfs|afs|davfs|lustre|ocfs2|gfs2?|autofs)")
_LATE_OPTIONS = {"_netdev", "nofail", "noauto", "x-systemd.automount"}


class Mount(NamedTuple):
    device: str
    point: str
    kind: str


def late_mounts(host: Host) -> list[str]:
    """Return the mount points that an early boot lacks: network mounts, and any that local-fs.target skips."""
    rows = [line.split() for path in ("/etc/fstab", "/proc/mounts") for line in host.lines(path)]
    return sorted(
        {
            row[1].rstrip("/")
            for row in rows
            if len(row) > 3 and not row[0].startswith("#") and row[1].startswith("/") and row[1] != "/"
            if _NETWORK.fullmatch(row[2]) or _LATE_OPTIONS.intersection(row[3].split(","))
        }
    )


def mounted(host: Host) -> dict[str, Mount]:
    rows = (line.split() for line in host.lines("/proc/mounts"))
    return {row[1]: Mount(device=row[0], point=row[1], kind=row[2]) for row in rows if len(row) > 2}


def mount_of(host: Host, path: str) -> Mount:
    resolved = host.resolve(path)
    above = (mount for point, mount in mounted(host).items() if f"{resolved}/".startswith(f"{point.rstrip('/')}/"))
    return max(above, key=lambda mount: len(mount.point), default=Mount(device="", point="/", kind=""))
