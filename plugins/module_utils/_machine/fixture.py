"""Folders that stand for a machine: a test's fixture, or a copy of a real machine's files."""

from __future__ import annotations

import errno
import os
import shlex
import subprocess
from collections.abc import Collection

from .._errors import RtError
from .confinement import Confinement
from .folders import CAPTURED_U_BOOT
from .host import ABSENT, BOOT_ID, Host, RebootCommands

# No command makes a link there, so a path is resolved once.
_KERNEL_FOLDERS = ("/proc/", "/sys/")


class FixtureHost(Host):
    """A test's folder that stands for a machine. A root confines only paths, so commands and system calls are stubs."""

    is_stand_in = True

    def __init__(self, root: str) -> None:
        if not (os.path.isabs(root) and os.path.isdir(root) and os.path.realpath(root) != "/"):
            raise RtError(f"the root {root!r} must be the absolute path of an existing folder other than /.")
        super().__init__()
        self.root = root.rstrip("/")
        self._confinement = Confinement(self.root, lambda: Host().surely_in_container)
        self._resolved: dict[str, str] = {}

    def path(self, path: str) -> str:
        return self.root + self.resolve(path)

    def resolve(self, path: str) -> str:
        if path in self._resolved:
            return self._resolved[path]
        resolved = self._confinement.resolve(os.path.normpath(path)) or "/"
        if path.startswith(_KERNEL_FOLDERS):
            self._resolved[path] = resolved
        return resolved

    def names(self, folder: str) -> list[str]:
        """Return a folder's sorted entry names. In /proc and /sys, also cache which entries are no links."""
        if not folder.startswith(_KERNEL_FOLDERS):
            return super().names(folder)
        resolved = self.resolve(folder).rstrip("/")
        try:
            with os.scandir(self.path(folder)) as entries:
                is_link = {entry.name: entry.is_symlink() for entry in entries}
        except ABSENT:
            return []
        self._resolved.update({f"{folder}/{name}": f"{resolved}/{name}" for name in is_link if not is_link[name]})
        return sorted(is_link)

    def _open(self, path: str, flags: int) -> int:
        """Open a file below the root, and return its descriptor. Its name is resolved only if it is a link."""
        folder, _slash, name = path.rpartition("/")
        if name not in ("", ".", ".."):
            try:
                return os.open(f"{self.path(folder or '/')}/{name}", flags | os.O_NOFOLLOW)
            except OSError as error:
                if error.errno != errno.ELOOP:
                    raise
        return super()._open(path, flags)

    def _write_knob(self, descriptor: int, content: bytes) -> None:
        """Write a fake /proc or /sys file and truncate it, since it would keep the tail of a longer value."""
        os.ftruncate(descriptor, os.write(descriptor, content))

    @property
    def search_path(self) -> str:
        return f"{self.root}/stubs"

    def set_affinity(self, thread: int, cpus: Collection[int]) -> None:
        self.run("taskset", "--cpu-list", "--pid", ",".join(map(str, sorted(cpus))), str(thread))

    def set_scheduler(self, thread: int, policy: str, priority: int) -> None:
        self.run("chrt", f"--{policy}", "--pid", str(priority), str(thread))

    def place_this_process(self, cpus: Collection[int], fifo_priority: int = 0) -> None:
        """Do nothing: the process is real, and a fixture's CPUs are not."""

    def clock_offset_ns(self, device: str) -> int:
        """Return a fake PTP clock's offset, which the fixture's device file holds as text."""
        return int(self.value(device) or 0)

    def can_start_units(self) -> bool:
        return False

    def owns_its_kernel(self) -> bool:
        """Return False: a system call would change the real kernel, and not the fixture's."""
        return False

    def architecture(self) -> None:
        """Return None, so that callers read the architecture from the fixture's files."""
        return None

    def engine_arguments(self) -> list[str]:
        return [f"--root={self.root}"]

    def reboot_commands(self) -> RebootCommands:
        return RebootCommands(
            reboot=f"{self.search_path}/reboot",
            read_boot_id=f"cat {shlex.quote(self.root + BOOT_ID)}",
            systemctl=shlex.quote(f"{self.search_path}/systemctl"),
        )


class Dump(FixtureHost):
    """A copy of a real machine's files. Nothing in it is ever run, or connected to."""

    is_live = False
    is_stand_in = False

    def run(self, *argv: str, check: bool = True, timeout: int = 3600) -> subprocess.CompletedProcess[str]:
        """Answer fw_printenv from the captured copy, and raise RtError for any other command."""
        if argv == ("fw_printenv",) and (listing := self.read(CAPTURED_U_BOOT)):
            return subprocess.CompletedProcess(argv, 0, listing, "")
        raise RtError(f"{argv[0]} cannot be run for a copy of a machine.")


def open_host(root: str | None) -> Host:
    """Return the running machine, or a FixtureHost for the folder `root`."""
    return Host() if root is None else FixtureHost(root)
