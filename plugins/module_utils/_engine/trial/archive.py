"""The small archive that the kernel unpacks before a trial's initrd.

It holds what would do harm on the kernel's line, which kdump and kexec copy to a kernel with another initrd. It adds
files only to folders that the initrd reads by itself. None is under /bin, /lib or /sbin: a folder of ours there would
keep the kernel from making the initrd's link into /usr.
"""

from __future__ import annotations

import stat
from collections.abc import Mapping

from ..._settings.loaders.base import DRACUT_ARGUMENTS

# Each file's mode and content, by its path without the first slash.
Files = Mapping[str, "tuple[int, bytes]"]
FILE = stat.S_IFREG | 0o644
# The init of initramfs-tools sources the first, and dracut's the second, once /dev is mounted.
_SOURCED = ("conf/conf.d/quietcore", "etc/conf.d/quietcore.conf")
# Under systemd, a file in this folder is also what makes dracut-cmdline.service run, which sources the second.
_DRACUT_LINE = "etc/cmdline.d/zz-quietcore.conf"


def _cpio(files: Files) -> bytes:
    """Pack files, with their folders, in the kernel's "newc" format."""
    folders = {name[:end] for name in files for end, sign in enumerate(name) if sign == "/"}
    entries = [
        *((name, (stat.S_IFDIR | 0o755, b"")) for name in sorted(folders)),
        *files.items(),
        ("TRAILER!!!", (0, b"")),
    ]
    archive = bytearray()
    for number, (name, (mode, content)) in enumerate(entries, 1):
        fields = (number, mode, 0, 0, 1, 0, len(content), 0, 0, 0, 0, len(name) + 1, 0)
        for part in (f"070701{''.join(f'{field:08X}' for field in fields)}{name}\0".encode(), content):
            archive += part
            archive += bytes(-len(archive) % 4)
    return bytes(archive)


def pack(files: Files, command: str = "") -> bytes:
    """Return a cpio archive of the files and dracut's arguments. The initrd runs `command`, perhaps several times."""
    hooks = dict.fromkeys(_SOURCED, (FILE, f"{command} || :\n".encode())) if command else {}
    return _cpio({**files, **hooks, _DRACUT_LINE: (FILE, f"{DRACUT_ARGUMENTS}\n".encode())})
