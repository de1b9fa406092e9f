"""The file systems that are not there early in a boot."""

from __future__ import annotations

import re

from .host import Host

_NETWORK = re.compile(r"(fuse\.)?(nfs4?|cifs|smb3|smbfs|ceph|glusterfs|sshfs|afs|davfs|lustre|ocfs2|gfs2?|autofs)")
_LATE_OPTIONS = {"_netdev", "nofail", "noauto", "x-systemd.automount"}


def late_mounts(host: Host) -> list[str]:
    """The mount points that a boot does not wait for.

    Those that need the network, or that local-fs.target does not wait for. The root is always there.
    """
    rows = [line.split() for path in ("/etc/fstab", "/proc/mounts") for line in host.lines(path)]
    return sorted(
        {
            row[1].rstrip("/")
            for row in rows
            if len(row) > 3 and not row[0].startswith("#") and row[1].startswith("/") and row[1] != "/"
            if _NETWORK.fullmatch(row[2]) or _LATE_OPTIONS.intersection(row[3].split(","))
        }
    )
