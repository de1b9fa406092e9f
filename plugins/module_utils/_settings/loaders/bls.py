"""GRUB with entry files, as in RHEL 8+ and Fedora. We edit what grubby does: it cannot repeat a word or undo."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence

from ..blocks import OWN_BLOCK
from . import shell
from .base import Edits, Entry, Untuned
from .entries import EntryFile, newest_first, own_entry, read_entries, template_edits
from .grub_family import GrubFamily
from .grub_menu import SAVED, default_choice
from .grub_words import expand
from .lines import edit
from .places import FilePart, Lines, Place, template

_KERNELOPTS = r"\$(?:kernelopts\b|\{kernelopts\})"
_DEFAULTS = "/etc/default/grub"
_ASSIGNMENT = r"""^GRUB_CMDLINE_LINUX=(["'])(?P<value>.*)\1"""


def _on_boot_partition(path: str) -> str:
    return f"($root){path}" if path.startswith("/") else path


class Bls(GrubFamily):
    name = "bls"
    editor = "grub2-editenv"
    special = " $`;&|<>{}#"

    @property
    def folder(self) -> str:
        """The folder of the real grub.cfg. On UEFI, RHEL 8 has it on the ESP, where later versions keep a stub."""
        if not self.host.exists("/sys/firmware/efi"):
            return "/boot/grub2"
        if self.host.is_link("/etc/grub2-efi.cfg"):
            on_esp = [self.host.resolve("/etc/grub2-efi.cfg")]
        else:
            # A conversion from another distribution can leave its folder behind.
            name = re.findall(r"""^ID=["']?(\w+)""", self.host.read("/etc/os-release") or "", re.MULTILINE)
            own = f"/boot/efi/EFI/{''.join(name).replace('rhel', 'redhat')}/grub.cfg"
            on_esp = [own] if self.host.exists(own) else self.host.glob("/boot/efi/EFI/*/grub.cfg")
        # A stub must not be touched.
        real = [path for path in on_esp if "blscfg" in (self.host.read(path) or "")]
        return os.path.dirname(real[0]) if real and len(on_esp) == 1 else "/boot/grub2"

    def is_installed(self) -> bool:
        return self.host.exists("/boot/grub2") and "blscfg" in self.config and bool(self._entry_files())

    def _entry_files(self) -> list[EntryFile]:
        return sorted(read_entries(self.host, "/boot"), key=lambda entry: newest_first(entry.id), reverse=True)

    def _default_file(self) -> EntryFile | None:
        entries = self._entry_files()
        choice: str | None = default_choice(self.config)
        if choice == SAVED:
            choice = self.variable("saved_entry").read()
        chosen = [one for index, one in enumerate(entries) if choice in (str(index), one.id, one.value("title"))]
        return next(iter(chosen + entries), None)

    def _entry_file_of(self, release: str) -> EntryFile | None:
        variables = self.variables
        entries = [one for one in self._entry_files() if one.release == release]
        return own_entry(entries, self._default_file(), lambda one: expand(one.value("options"), variables)[0])

    def default_entry(self) -> Entry | None:
        if (entry := self._default_file()) is None:
            return None
        words, given = expand(entry.value("options"), self.variables)
        return Entry(entry.release, words, {name: value for name, value in given.items() if name != "kernelopts"})

    def has_kernel(self, release: str) -> bool:
        """Whether a kernel release is in /boot or has an entry file, whose image can be elsewhere."""
        return super().has_kernel(release) or any(one.release == release for one in self._entry_files())

    def has_initrd(self, release: str) -> bool:
        return entry.has_initrd() if (entry := self._entry_file_of(release)) else super().has_initrd(release)

    def commands(self, release: str | None) -> list[str]:
        """Return the GRUB commands that blscfg makes for a kernel's entry, or with None for the default entry."""
        if (entry := self._default_file() if release is None else self._entry_file_of(release)) is None:
            return []
        variables = self.variables
        # The files that the environment names are beside the kernel's image.
        folder = os.path.dirname(entry.value("linux"))
        initrds = entry.value("initrd").split()
        early = [os.path.join(folder, name.lstrip("/")) for name in variables.get("early_initrd", "").split()]
        tree = variables.get("devicetree", "").lstrip("/")
        tree = entry.value("devicetree") or (tree and os.path.join(folder, tree))
        return [
            "load_video",
            "set gfxpayload=keep",
            "insmod gzio",
            f"linux ($root){entry.value('linux')} {entry.value('options')}",
            *([f"initrd {' '.join(map(_on_boot_partition, early + initrds))}"] if initrds else []),
            *([f"devicetree {_on_boot_partition(tree)}"] if tree else []),
        ]

    def _cmdline_assignment(self) -> Place:
        return FilePart(host=self.host, path=_DEFAULTS, shared=True, label="GRUB_CMDLINE_LINUX", pattern=_ASSIGNMENT)

    def _etc_default_grub_edits(self, add: Sequence[str], remove: Sequence[str], untuned: Untuned) -> Edits:
        """Return the edits of /etc/default/grub: a plain assignment in place, like grubby, or else added lines."""
        if (text := self.host.read(_DEFAULTS)) is None:
            return {}
        assignment = self._cmdline_assignment()
        ours = Lines(self.host, _DEFAULTS)
        line = untuned(assignment)
        code = [one for one in OWN_BLOCK.taken_from(text).splitlines() if not one.lstrip().startswith("#")]
        relevant = [one for one in code if re.search(r"GRUB_CMDLINE_LINUX(_DEFAULT)?\b|^\s*(\.|source)\s", one)]
        is_plain = len(relevant) == 1 and re.fullmatch(r"""\w+=("[^"$`\\]*"|'[^']*')\s*""", relevant[0])
        if line is not None and is_plain and ours.read() is None:
            return {assignment: edit(line, add, remove)}
        script = [
            *shell.removal(remove, "GRUB_CMDLINE_LINUX", "GRUB_CMDLINE_LINUX_DEFAULT"),
            shell.addition(add, "GRUB_CMDLINE_LINUX"),
        ]
        # Indented, since grubby replaces every line that starts with the variable's name.
        return {**({} if line is None else {assignment: line}), ours: "".join(f"  {one}\n" for one in script)}

    def argument_places(self) -> list[Place]:
        own = [place for entry in self._entry_files() for place in entry.places()]
        in_etc = [template(self.host), self._cmdline_assignment(), Lines(self.host, _DEFAULTS)]
        return [*own, self.variable("kernelopts", shared=True), *in_etc]

    def argument_edits(self, add: Sequence[str], remove: Sequence[str], untuned: Untuned) -> Edits:
        entry = self._default_file()
        kernelopts = self.variable("kernelopts", shared=True)
        if entry is None or not entry.places():
            return {}
        places = [kernelopts, template(self.host)]
        edits = {place: edit(line, add, remove) for place in places if (line := untuned(place)) is not None}
        edits |= self._etc_default_grub_edits(add, remove, untuned)
        if re.search(_KERNELOPTS, entry.value("options")):
            return {**edits, **entry.edits((), remove, untuned)} if kernelopts in edits else {}
        return edits | entry.edits(add, remove, untuned) | template_edits(entry, add, remove=remove, untuned=untuned)

    def pin_obstacle(self) -> str:
        lines = (self.host.read(_DEFAULTS) or "").splitlines()
        value = None
        where = f"{_DEFAULTS} has no GRUB_DEFAULT"
        for number, line in enumerate(lines, 1):
            if match := re.match(r"""\s*(?:export\s+)?GRUB_DEFAULT=["']?(\w*)""", line):
                value = match[1]
                where = f"{_DEFAULTS}:{number} has {line.strip()}"
        if default_choice(self.config) == SAVED and value in ("saved", None):
            return ""
        return (
            f"{where if value != 'saved' else 'grub.cfg is out of date'}, so GRUB would not keep to the RT kernel. "
            f"Have GRUB_DEFAULT=saved there, and run grub2-mkconfig -o {self.folder}/grub.cfg"
        )

    def kernel_places(self) -> list[Place]:
        pattern = r"^UPDATEDEFAULT=(?P<value>\S*)"
        return [
            self.variable("saved_entry"),
            FilePart(
                host=self.host, path="/etc/sysconfig/kernel", shared=False, label="UPDATEDEFAULT", pattern=pattern
            ),
        ]

    def kernel_edits(self, release: str) -> Edits:
        """Return the edits that make a kernel the default, and keep UPDATEDEFAULT from booting new ones untried."""
        entry = self._entry_file_of(release)
        saved, update = self.kernel_places()
        return {saved: entry.id, **({} if update.read() is None else {update: "no"})} if entry else {}
