"""What a power cut would leave of a fake machine's disk, worked out from the calls of fsync alone."""

import os
from pathlib import Path


class Disk:
    """A file's bytes last once the file was flushed, and its name once its folder was. POSIX promises no more."""

    def __init__(self, machine, monkeypatch):
        self.root = machine.root
        self._flushed = {}
        self._held = {}
        self.flush_all()
        monkeypatch.setattr(os, "fsync", lambda descriptor: self._flush(Path(f"/proc/self/fd/{descriptor}")))

    def _hold(self, path):
        """Return a file's inode number, and keep the file open, or ext4 would reuse the number once it is deleted."""
        inode = path.lstat().st_ino
        if inode not in self._held:
            self._held[inode] = os.open(path, os.O_PATH | os.O_NOFOLLOW)
        return inode

    def close(self):
        for descriptor in self._held.values():
            os.close(descriptor)

    def _flush(self, path):
        path = path.resolve()
        names = {entry.name: self._hold(entry) for entry in path.iterdir()} if path.is_dir() else None
        self._flushed[self._hold(path)] = path.read_bytes() if names is None else names

    def flush_all(self):
        for path in (self.root, *self.root.rglob("*")):
            if not path.is_symlink():
                self._flush(path)

    def holds(self, path):
        """Return whether a file's present bytes were flushed, whatever its name."""
        return self._flushed.get(path.stat().st_ino) == path.read_bytes()

    def _after_power_cut(self, folder, inode):
        content = self._flushed.get(inode, b"")
        if isinstance(content, bytes):
            return {folder: content}
        below = (self._after_power_cut(f"{folder}/{name}", entry) for name, entry in content.items())
        return {path: data for files in below for path, data in files.items()}

    def at_risk(self, *folders):
        """Return the files in these folders that a power cut would change, take away or bring back."""
        later = self._after_power_cut("", self.root.stat().st_ino)
        paths = (path for folder in folders for path in (self.root / folder).rglob("*") if path.is_file())
        now = {f"/{path.relative_to(self.root)}": path.read_bytes() for path in paths}
        # An empty folder that comes back, or a link, counts as an empty file here.
        brought_back = {path for path, data in later.items() if data and path[1:].startswith(folders)} - set(now)
        return sorted(brought_back | {path for path, data in now.items() if later.get(path) != data})
