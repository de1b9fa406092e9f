"""Entry files of the Boot Loader Specification, and the command line that new ones are made from."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ..._machine.host import Host
from ..._machine.kernel import argument_key, live_arguments
from .base import Edits, Untuned, release_in
from .lines import edit
from .places import FilePart, Place, template

_OPTIONS = r"^[ \t]*options[ \t]+(?P<value>[^\r\n]*)"


@dataclass(frozen=True)
class EntryFile:
    host: Host
    path: str
    text: str

    @property
    def id(self) -> str:
        """The file's name without ".conf", and without the count of boot attempts that the loader keeps there."""
        return re.sub(r"(\+\d+(-\d+)?)?\.conf$", "", os.path.basename(self.path))

    def values(self, key: str) -> list[str]:
        return [value.strip() for value in re.findall(rf"^[ \t]*{key}[ \t]+(.*)", self.text, re.MULTILINE)]

    def value(self, key: str) -> str:
        """Return the values of the entry's `key` lines, joined by spaces."""
        return " ".join(self.values(key))

    @property
    def release(self) -> str:
        return self.value("version") or release_in(self.value("linux"))

    @property
    def is_rescue(self) -> bool:
        return bool(re.search("rescue|recovery|fallback", self.id))

    def has_initrd(self) -> bool:
        """Whether the entry names an initrd, and each initrd file exists and is not empty.

        Paths start at the entry's partition, or with /boot where that is no partition. GRUB fills in names with a $.
        """
        top = self.path.partition("/loader/entries/")[0]
        names = [name for name in self.value("initrd").split() if not name.startswith("$")]
        return bool(names) and all(
            self.host.read_bytes(f"{top}/{name}", 1) or self.host.read_bytes(f"/boot/{name.rpartition('/boot/')[2]}", 1)
            for name in names
        )

    def places(self) -> list[Place]:
        return [
            FilePart(self.host, self.path, shared=True, label=f"options line {line + 1}", pattern=_OPTIONS, index=line)
            for line in range(len(self.values("options")))
        ]

    def edits(self, add: Sequence[str], remove: Sequence[str], untuned: Untuned) -> Edits:
        """Return new `options` lines, with `remove` taken out of each line and `add` put on the last."""
        places = self.places()
        return {place: edit(untuned(place) or "", add if place is places[-1] else (), remove) for place in places}


def read_entries(host: Host, *folders: str) -> list[EntryFile]:
    """Read the entry files below these folders, except the entries of our trial boot."""
    paths = [path for folder in folders for path in host.glob(f"{folder}/loader/entries/*.conf")]
    return [EntryFile(host, path, host.read(path) or "") for path in paths if "/quietcore-" not in path]


def _root_arguments(arguments: Sequence[str]) -> list[str]:
    return sorted({one for one in arguments if argument_key(one) in ("root", "rootflags")})


def own_entry(
    entries: Sequence[EntryFile], default: EntryFile | None, arguments_of: Callable[[EntryFile], Sequence[str]]
) -> EntryFile | None:
    """Pick the entry with the running root file system from one kernel's entries. A snapshot's has another."""
    ours = [
        one
        for one in entries
        if not one.is_rescue
        and (one.host.in_container or _root_arguments(arguments_of(one)) == _root_arguments(live_arguments(one.host)))
    ]
    # kernel-install names an entry by the machine's id and the release. Other tools put more between the two.
    return min(ours, key=lambda one: (one != default, len(one.id)), default=None)


def template_edits(entry: EntryFile, add: Sequence[str], remove: Sequence[str], untuned: Untuned) -> Edits:
    """Return the edit of /etc/kernel/cmdline, without which a new kernel would get the old running arguments."""
    place = template(entry.host)
    line = untuned(place) or entry.host.read("/usr/lib/kernel/cmdline")
    if not line:
        own = " ".join((untuned(part) or "").strip() for part in entry.places())
        line = edit(own, (), ("systemd.machine_id", "initrd", "$tuned_params")) + "\n"
    return {place: edit(line, add, remove)}


def newest_first(text: str) -> list[tuple[int, int, str]]:
    """Return a version sort key, for reverse=True. As in the loaders, number > letter > separator."""
    parts = re.findall(r"(\d+)|([A-Za-z]+)|([-.])", text)
    return [(2, int(number), "") if number else (int(bool(word)), 0, word or sign) for number, word, sign in parts]
