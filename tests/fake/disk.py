"""What a power cut would leave of a fake machine's disk, worked out from the calls of fsync alone."""

import os
from pathlib import Path


class Disk:
    """A file's bytes last once the file was flushed, and its name once its folder was. POSIX promises no more."""

    def __init__(self, machine, monkeypatch):
        self.root = machine.root
        self._flushed = {}
        self.flush_all()
        monkeypatch.setattr(os, "fsync", lambda descriptor: self._flush(Path(f"/proc/self/fd/{descriptor}")))

    def _flush(self, path):
        names = {entry.name: entry.inode() for entry in os.scandir(path)} if path.is_dir() else None
        self._flushed[path.stat().st_ino] = path.read_bytes() if names is None else names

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
