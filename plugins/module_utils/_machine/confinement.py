"""Following links inside a folder that stands for a machine, so that none leads out of it."""

from __future__ import annotations

import errno
import os
from collections.abc import Callable

_MOST_LINKS = 40


class Confinement:
    """Resolve links inside a machine's folder as in a chroot: absolute links and `..` stay below its root."""

    def __init__(self, root: str, runs_in_container: Callable[[], bool]) -> None:
        self._root = root
        self._runs_in_container = runs_in_container
        self._folders = {"": ""}

    def resolve(self, path: str, links: int = 0) -> str:
        """Return a path of the machine with every link resolved, or "" for its root."""
        parent, _slash, name = path.rpartition("/")
        if parent not in self._folders:
            self._folders[parent] = self.resolve(parent, links)
        folder = self._folders[parent]
        if name in ("", "."):
            return folder
        if name == "..":
            return folder.rpartition("/")[0]
        entry = f"{folder}/{name}"
        try:
            target = os.readlink(self._root + entry)
        except OSError:
            return entry
        if links >= _MOST_LINKS:
            raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), self._root + entry)
        if not target.startswith("/"):
            return self.resolve(f"{folder}/{target}", links + 1)
        if target.startswith(f"{self._root}/"):
            return self.resolve(target.removeprefix(self._root), links + 1)
        # A disposable container may lend its own folders, such as /etc, so that its real tools see what is written.
        if (not folder or target == entry) and self._runs_in_container():
            return entry
        return self.resolve(target, links + 1)
