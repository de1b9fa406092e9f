"""GRUB with an entry file for each kernel, as in RHEL 8 and later, its rebuilds, and Fedora.

The places are those that grubby edits. It is not used, since it cannot repeat an argument or put a line back.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from ..._machine.kernel import split_arguments
from .base import Edits, Entry, Untuned
from .entries import EntryFile, newest_first, read_entries, template, template_edits
from .grub_family import GrubFamily
from .lines import edit
from .places import Part, Place

_KERNELOPTS = r"\$(?:kernelopts\b|\{kernelopts\})"


class Bls(GrubFamily):
    name = "bls"
    editor = "grub2-editenv"
    special = " $`;&|<>{}#"

    @property
    def folder(self) -> str:
        """On UEFI, RHEL 8 keeps the real configuration where later versions keep a stub that must not be touched."""
        on_esp = self.host.glob("/boot/efi/EFI/*/grub.cfg") if self.host.exists("/sys/firmware/efi") else []
        real = [path.removesuffix("/grub.cfg") for path in on_esp if "blscfg" in (self.host.read(path) or "")]
        return real[0] if real else "/boot/grub2"

    def present(self) -> bool:
        return self.host.exists("/boot/grub2") and "blscfg" in self.config and bool(self._entries())

    def _entries(self) -> list[EntryFile]:
        return sorted(read_entries(self.host, "/boot"), key=lambda entry: newest_first(entry.id), reverse=True)

    def _default(self) -> EntryFile | None:
        entries = self._entries()
        choices = re.findall(r'^[ \t]*set default="(?!\$\{next_entry)(.*)"', self.config, re.MULTILINE)
        choice = choices[-1] if choices and choices[-1] != "${saved_entry}" else self.variable("saved_entry").read()
        chosen = [one for index, one in enumerate(entries) if choice in (str(index), one.id, one.value("title"))]
        return next(iter(chosen + entries), None)

    def _find(self, release: str) -> EntryFile | None:
        return next((one for one in self._entries() if one.release == release and not one.is_rescue), None)

    def default_entry(self) -> Entry | None:
        if (entry := self._default()) is None:
            return None
        line = re.sub(_KERNELOPTS, lambda _match: self.variable("kernelopts").read() or "", entry.value("options"))
        return Entry(entry.release, [word for word in split_arguments(line) if not word.startswith("$")])

    def commands(self, release: str | None) -> list[str]:
        if (entry := self._default() if release is None else self._find(release)) is None:
            return []
        initrds = " ".join(f"($root){path}" if path[0] == "/" else path for path in entry.value("initrd").split())
        return [
            "load_video",
            "set gfxpayload=keep",
            "insmod gzio",
            f"linux ($root){entry.value('linux')} {entry.value('options')}",
            *([f"initrd {initrds}"] if initrds else []),
        ]

    def _defaults(self) -> Place:
        """grub2-mkconfig makes the other places from this one."""
        pattern = r"""^GRUB_CMDLINE_LINUX=(["'])(?P<value>.*)\1"""
        return Part(host=self.host, path="/etc/default/grub", shared=True, label="GRUB_CMDLINE_LINUX", pattern=pattern)

    def argument_places(self) -> list[Place]:
        own = [place for entry in self._entries() for place in entry.places()]
        return [*own, self.variable("kernelopts", shared=True), template(self.host), self._defaults()]

    def argument_edits(self, add: Sequence[str], remove: Sequence[str], untuned: Untuned) -> Edits:
        entry = self._default()
        kernelopts = self.variable("kernelopts", shared=True)
        if entry is None or not entry.places():
            return {}
        places = [kernelopts, self._defaults(), template(self.host)]
        edits = {place: edit(line, add, remove) for place in places if (line := untuned(place)) is not None}
        if re.search(_KERNELOPTS, entry.value("options")):
            return {**edits, **entry.edits((), remove, untuned)} if kernelopts in edits else {}
        return {
            **edits,
            **entry.edits(add, remove, untuned),
            **template_edits(entry, add, remove=remove, untuned=untuned),
        }

    def kernel_places(self) -> list[Place]:
        pattern = r"^UPDATEDEFAULT=(?P<value>\S*)"
        return [
            self.variable("saved_entry"),
            Part(host=self.host, path="/etc/sysconfig/kernel", shared=False, label="UPDATEDEFAULT", pattern=pattern),
        ]

    def kernel_edits(self, release: str) -> Edits:
        """Left at yes, UPDATEDEFAULT would make each new kernel the default, untried."""
        entry = self._find(release)
        (saved, update) = self.kernel_places()
        return {saved: entry.id, **({} if update.read() is None else {update: "no"})} if entry else {}
