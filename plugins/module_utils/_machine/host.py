"""Every read, write and command on the machine that this code runs on."""

from __future__ import annotations

import glob
import os
import shutil
import subprocess
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import TypedDict

from .._errors import RtError
from .disk import DRAFT_SUFFIX, copy_metadata, draft_path, fsync_path, read_up_to

SEARCH_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_ENVIRONMENT = {
    "PATH": SEARCH_PATH,
    "LC_ALL": "C",
    "DEBIAN_FRONTEND": "noninteractive",
    # From Ubuntu 24.04, apt's hook for needrestart restarts services unasked. `pro` runs apt too.
    "NEEDRESTART_SUSPEND": "1",
}
BOOT_ID = "/proc/sys/kernel/random/boot_id"
DOCKER_MARK = "/.dockerenv"
# These marks vanish at the next boot, whereas Docker's mark is an ordinary file that an image can bring along.
_RUNTIME_MARKS = ("/run/.containerenv", "/run/systemd/container")
_KNOBS = ("/proc/irq/", "/proc/sys/", "/sys/devices/")
_LARGEST_FILE = 256 * 2**20
# The errors which mean that a path is not there. The last is for a process that has ended.
ABSENT = (FileNotFoundError, NotADirectoryError, ProcessLookupError)


class RebootCommands(TypedDict):
    """The shell commands that ansible.builtin.reboot runs on a host."""

    # Empty for Ansible's own choice.
    reboot: str
    read_boot_id: str
    systemctl: str


class Host:
    """Read, write and run commands on the running machine. FixtureHost does the same for a folder."""

    # The prefix of the machine's paths on disk.
    root = ""
    # Its sockets lead to running daemons.
    is_live = True
    # A test may run its guests under an emulator.
    is_stand_in = False

    def __init__(self) -> None:
        self.writes = 0
        # Folders of ours that still held something. A later step of the same run may empty them.
        self._occupied_folders: set[str] = set()

    @cached_property
    def in_container(self) -> bool:
        """Whether this may be a container. Any sign is enough to keep us from kernel-wide writes."""
        return self.exists(DOCKER_MARK) or self.surely_in_container

    @cached_property
    def surely_in_container(self) -> bool:
        """Whether a container runtime has marked this boot. /.dockerenv alone does not count."""
        if any(map(self.exists, _RUNTIME_MARKS)):
            return True
        with suppress(PermissionError):
            return "\0container=" in f"\0{self.read('/proc/1/environ')}"
        return False

    def path(self, path: str) -> str:
        """Return where a path of the machine is on disk."""
        return os.path.normpath(path)

    def _entry(self, path: str) -> str:
        """Return where a path of the machine is on disk, without following a link at its end."""
        return os.path.join(self.path(os.path.dirname(path)), os.path.basename(path))

    def _open(self, path: str, flags: int) -> int:
        return os.open(self.path(path), flags)

    def exists(self, path: str) -> bool:
        return os.path.exists(self.path(path))

    def is_link(self, path: str) -> bool:
        return os.path.islink(self._entry(path))

    def names(self, folder: str) -> list[str]:
        """Return the sorted names of a folder's entries. Empty where the folder is absent."""
        try:
            return sorted(os.listdir(self.path(folder)))
        except ABSENT:
            return []

    def glob(self, pattern: str) -> list[str]:
        return sorted(found[len(self.root) :] for found in glob.glob(glob.escape(self.root) + pattern))

    def resolve(self, path: str) -> str:
        return os.path.realpath(path)

    def read_bytes(self, path: str, limit: int = -1) -> bytes | None:
        """Return a file's bytes, or None where it is absent. A file that cannot be read raises."""
        try:
            # Not blocking, so that a pipe in a file's place cannot hang a run.
            descriptor = self._open(path, os.O_RDONLY | os.O_NONBLOCK)
            try:
                data = read_up_to(descriptor, _LARGEST_FILE if limit < 0 else limit, path.startswith(_KNOBS))
            finally:
                os.close(descriptor)
        except ABSENT:
            return None
        except OSError as error:
            error.filename = path
            raise
        if len(data) >= _LARGEST_FILE:
            raise RtError(f"{path} is larger than the limit of {_LARGEST_FILE // 2**20} MiB. Check what it is.")
        return data

    def read(self, path: str, limit: int = -1) -> str | None:
        data = self.read_bytes(path, limit)
        return None if data is None else os.fsdecode(data)

    def value(self, path: str) -> str | None:
        """Return the stripped text of a one-line file, as in /proc or /sys, or None where it is absent."""
        text = self.read(path)
        return None if text is None else text.strip(" \t\r\n\0")

    def lines(self, path: str) -> Iterator[str]:
        """Yield the lines of a text file, or none where it is absent."""
        with suppress(FileNotFoundError), open(self.path(path), encoding="utf-8", errors="replace") as file:
            yield from file

    def set_value(self, path: str, value: str) -> None:
        """Write one line to an existing file of /proc or /sys."""
        descriptor = self._open(path, os.O_WRONLY)
        try:
            self._write_knob(descriptor, f"{value}\n".encode())
        finally:
            os.close(descriptor)

    def _write_knob(self, descriptor: int, content: bytes) -> None:
        os.write(descriptor, content)

    def make_folder(self, folder: str, mode: int = 0o755) -> None:
        for missing in reversed(self.missing_folders(folder)):
            with suppress(FileExistsError):
                os.mkdir(self.path(missing), mode)
            os.chmod(self.path(missing), mode)
            fsync_path(os.path.dirname(self.path(missing)))

    def missing_folders(self, folder: str) -> list[str]:
        """Return the folder and its parents that do not exist yet, deepest first."""
        return [] if self.exists(folder) else [folder, *self.missing_folders(os.path.dirname(folder))]

    def require_ordinary_file(self, path: str) -> None:
        """Refuse a path that is no ordinary file: writing through a mask's link would replace /dev/null."""
        target = self.resolve(path)
        on_disk = self.path(path)
        if os.path.dirname(target) == "/dev" or (os.path.exists(on_disk) and not os.path.isfile(on_disk)):
            what = f"is a link to {target}" if self.is_link(path) else "is no ordinary file"
            raise RtError(f"{path} {what}, so we do not write it. Unmask or remove it, or add its setting to rt_skip.")

    def require_writable(self, path: str, kib: int = 64) -> None:
        self.require_ordinary_file(path)
        self.require_room(os.path.dirname(self.resolve(path)), kib)

    def replace(self, path: str, content: str | bytes, mode: int = 0o644) -> None:
        """Replace a file atomically and durably. An existing one keeps its owner, attributes and links to it.

        It keeps its mode too, unless `mode` is 0o600, which is how we protect secrets.
        """
        self.require_ordinary_file(path)
        self.writes += 1
        self.make_folder(os.path.dirname(path))
        target = self.root + self.resolve(path)
        draft = draft_path(target)
        try:
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW, 0o600), "wb") as file:
                file.write(os.fsencode(content))
                file.flush()
                if os.path.exists(target):
                    copy_metadata(target, file.fileno())
                if mode == 0o600 or not os.path.exists(target):
                    os.fchmod(file.fileno(), mode)
                os.fsync(file.fileno())
            os.replace(draft, target)
        except OSError as error:
            with suppress(OSError):
                os.unlink(draft)
            raise RtError(
                f"cannot write {path}: {error.strerror}. Make room or make it writable, then run again."
            ) from error
        fsync_path(os.path.dirname(target))

    def append(self, path: str, text: str) -> None:
        """Append text to a file, and flush it to disk. A new file is readable only by its owner."""
        self.writes += 1
        is_new = not self.exists(path)
        with open(os.open(self.path(path), os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), "wb") as file:
            file.write(text.encode())
            file.flush()
            os.fsync(file.fileno())
        if is_new:
            fsync_path(os.path.dirname(self.path(path)))

    def remove(self, path: str) -> None:
        """Delete a file durably, with any draft of it. For a link, the target goes and the link stays."""
        self.require_ordinary_file(path)
        self.writes += 1
        target = self.root + self.resolve(path)
        for doomed in (draft_path(target), target):
            with suppress(FileNotFoundError):
                os.unlink(doomed)
                fsync_path(os.path.dirname(doomed))

    def discard_drafts(self, folder: str) -> None:
        """Delete the temporary files that killed writes have left in a folder. Call it only under the lock."""
        for name in self.names(folder):
            if name.endswith(DRAFT_SUFFIX):
                os.unlink(self._entry(f"{folder}/{name}"))

    @contextmanager
    def creating(self, path: str) -> Iterator[str]:
        """Yield a temporary path to fill, which then becomes the new file `path`. Fails if `path` exists."""
        self.make_folder(os.path.dirname(path))
        draft = draft_path(self.path(path))
        os.close(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW, 0o600))
        try:
            yield draft
            os.chmod(draft, 0o600)
            fsync_path(draft)
            os.link(draft, self.path(path))
        finally:
            os.unlink(draft)
        fsync_path(os.path.dirname(draft))

    def allocated_kib(self, path: str) -> int:
        return os.stat(self.path(path)).st_blocks // 2

    def flush(self, path: str) -> None:
        """Flush to disk a file that another program wrote."""
        if self.exists(path):
            fsync_path(self.path(path))
            fsync_path(os.path.dirname(self.path(path)))

    def remove_if_empty(self, folder: str) -> None:
        try:
            os.rmdir(self._entry(folder))
        except OSError:
            self._occupied_folders.add(folder)

    def remove_emptied_folders(self) -> None:
        """Try again to remove the folders that `remove_if_empty` found occupied."""
        for folder in sorted(self._occupied_folders, reverse=True):
            self.remove_if_empty(folder)

    def rename(self, path: str, new_path: str) -> None:
        with suppress(FileNotFoundError):
            os.rename(self._entry(path), self._entry(new_path))

    def remove_tree(self, folder: str) -> None:
        with suppress(FileNotFoundError):
            shutil.rmtree(self.path(folder))

    def require_room(self, folder: str, kib: int = 64) -> None:
        while not self.exists(folder):
            folder = os.path.dirname(folder)
        if not os.access(self.path(folder), os.W_OK):
            raise RtError(f"{folder} is not writable. Mount it read-write, and run as root (become: true).")
        space = os.statvfs(self.path(folder))
        free = space.f_bavail * space.f_frsize // 1024
        if free < kib or (space.f_files and not space.f_favail):
            raise RtError(f"{folder} has {free} KiB and {space.f_favail} inodes free, but needs {kib} KiB. Make room.")

    def open_to_others(self, path: str) -> str | None:
        """Return the path, or its nearest parent, that another user could change. None where all are safe."""
        if path == "/":
            return None
        with suppress(FileNotFoundError):
            found = os.stat(self.path(path))
            others = 0o002 if found.st_gid in (0, os.getegid()) else 0o022
            if found.st_uid not in (0, os.geteuid()) or found.st_mode & others:
                return path
        return self.open_to_others(os.path.dirname(path))

    @property
    def search_path(self) -> str:
        return SEARCH_PATH

    def which(self, command: str) -> str | None:
        if os.path.isabs(command):
            return self.path(command) if self.exists(command) else None
        return shutil.which(command, path=self.search_path)

    def locate(self, command: str) -> str:
        found = self.which(command)
        if found is None:
            raise RtError(f"the command {command} is missing from {self.search_path}. Install it.")
        return found

    def run(self, *argv: str, check: bool = True, timeout: int = 3600) -> subprocess.CompletedProcess[str]:
        try:
            done = subprocess.run(
                [self.locate(argv[0]), *argv[1:]],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                env={**os.environ, **_ENVIRONMENT},
                timeout=timeout,
                check=False,
            )
        except subprocess.TimeoutExpired as error:
            raise RtError(f"`{' '.join(argv)}` did not finish in {timeout} s.") from error
        if check and done.returncode:
            output = (done.stderr or done.stdout).strip()[-1500:]
            raise RtError(f"`{' '.join(argv)}` failed ({done.returncode}): {output}")
        return done

    def set_affinity(self, thread: int, cpus: Collection[int]) -> None:
        os.sched_setaffinity(thread, cpus)

    def set_scheduler(self, thread: int, policy: str, priority: int) -> None:
        os.sched_setscheduler(thread, getattr(os, f"SCHED_{policy.upper()}"), os.sched_param(priority))

    def place_this_process(self, cpus: Collection[int], fifo_priority: int = 0) -> None:
        """Move this process to these CPUs, at this FIFO priority. No CPUs, or priority 0, keeps what it has."""
        if cpus:
            self.set_affinity(0, cpus)
        if fifo_priority:
            self.set_scheduler(0, "fifo", fifo_priority)

    def clock_offset_ns(self, device: str) -> int:
        """Return how far the system's clock is ahead of a PTP clock, by the quickest of 20 readings."""
        with open(device, "rb") as file:
            clock = ~file.fileno() << 3 | 3
            readings = [(time.time_ns(), time.clock_gettime_ns(clock), time.time_ns()) for _reading in range(20)]
        before, theirs, after = min(readings, key=lambda reading: reading[2] - reading[0])
        return (before + after) // 2 - theirs

    def can_start_units(self) -> bool:
        """Whether we can start processes as transient units, with systemd-run."""
        return self.exists("/run/systemd/system")

    def owns_its_kernel(self) -> bool:
        """Whether our system calls affect only this machine, which is not so in a container."""
        return not self.in_container

    def architecture(self) -> str | None:
        """Return the machine's architecture, as uname gives it. None where only its files can tell."""
        return os.uname().machine

    def engine_arguments(self) -> list[str]:
        """Return the extra command-line arguments that point another run of the engine at this machine."""
        return []

    def reboot_commands(self) -> RebootCommands:
        return RebootCommands(reboot="", read_boot_id=f"cat {BOOT_ID}", systemctl="systemctl")
