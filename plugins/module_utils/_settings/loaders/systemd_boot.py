"""systemd-boot. RT kernels usually have no EFI variables, so everything is done with files."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from fnmatch import fnmatch

from ..._errors import RtError
from ..._machine.kernel import TRIAL_MARK, join_arguments, read_kernel, split_arguments
from ..file import HEADER
from .base import Edits, Entry, Loader, Trial, Untuned, sealed
from .entries import EntryFile, newest_first, own_entry, read_entries, template_edits
from .lines import extend
from .places import FilePart, Place, set_block, template
from .table import ESP_MOUNTS, SYSTEMD_BOOT_MARKS

_EFI_VARIABLE = "/sys/firmware/efi/efivars/{}-4a67b082-0a4c-41cf-b6c7-440b29bb8c4f"
_DEFAULT = r"^[ \t]*default[ \t]+(?![ \t]|quietcore-)(?P<value>[^\r\n]*?)[ \t]*(\r?\n|\Z)"
# Where the kernel has EFI variables, this service would make the trial's entry a lasting one.
_BLESSING_DROP_IN = "/etc/systemd/system/systemd-bless-boot.service.d/quietcore-trial.conf"
_NO_BLESSING = f"{HEADER}[Unit]\nConditionKernelCommandLine=!{TRIAL_MARK}\n"
_TRIAL_INITRD = "/loader/quietcore-trial.img"


def _copied_entry_text(entry: EntryFile, title: str, options: str, first: str = "") -> str:
    keys = ("linux", "initrd", "devicetree", "devicetree-overlay", "architecture")
    lines = [f"{key} {value}\n" for key in keys for value in entry.values(key)]
    return f"title quietcore: {title}\n{first}{''.join(lines)}options {options}\n"


class SystemdBoot(Loader):
    name = "systemd-boot"

    @property
    def _esp_mount_point(self) -> str:
        found = (mount for mark in SYSTEMD_BOOT_MARKS for mount in ESP_MOUNTS if self.host.exists(f"{mount}/{mark}"))
        return next(found, "")

    @property
    def _loader_conf(self) -> str:
        return f"{self._esp_mount_point}/loader/loader.conf"

    def is_installed(self) -> bool:
        return bool(self._esp_mount_point)

    def started_running_kernel(self) -> bool:
        return self.host.exists("/sys/firmware/efi") and not self.named_its_image()

    def _read_efi_variable(self, name: str) -> str:
        return (self.host.read_bytes(_EFI_VARIABLE.format(name)) or b"")[4:].decode("utf-16-le").rstrip("\0")

    def _entry_files(self) -> list[EntryFile]:
        entries = sorted(read_entries(self.host, *ESP_MOUNTS), key=lambda one: newest_first(one.id), reverse=True)
        entries.sort(key=lambda one: newest_first(one.value("version")) if one.value("sort-key") else [], reverse=True)

        def rank(one: EntryFile) -> tuple[bool, bool, str, str]:
            key = one.value("sort-key")
            return bool(re.search(r"\+0+(-\d+)?\.conf$", one.path)), not key, key, key and one.value("machine-id")

        return sorted(entries, key=rank)

    def _default_line(self) -> Place:
        return FilePart(self.host, self._loader_conf, label="default", pattern=_DEFAULT, line="default {}")

    def _default_file(self) -> EntryFile | None:
        entries = self._entry_files()
        choices = (self._read_efi_variable("LoaderEntryDefault"), self._default_line().read() or "")
        patterns = [
            self._read_efi_variable("LoaderEntryLastBooted") if one == "@saved" else one.strip('"') for one in choices
        ]
        chosen = [one for pattern in patterns for one in entries if fnmatch(f"{one.id}.conf".lower(), pattern.lower())]
        return next(iter(chosen + entries), None)

    def _entry_file_of(self, release: str) -> EntryFile | None:
        """Return a kernel's entry file. Where entries name no version, the running kernel's is found by its initrd."""
        entries = [one for one in self._entry_files() if not one.is_rescue]
        if not (found := [one for one in entries if one.release == release]):
            running = read_kernel(self.host)
            ours = [one for one in entries if "initrd=" + one.value("initrd").replace("/", "\\") in running["cmdline"]]
            found = ours if release == running["release"] else []
        return own_entry(found, self._default_file(), lambda one: split_arguments(one.value("options")))

    def has_kernel(self, release: str) -> bool:
        """Whether a kernel release is in /boot or has an entry file, whose image can be elsewhere."""
        return super().has_kernel(release) or any(one.release == release for one in self._entry_files())

    def has_initrd(self, release: str) -> bool:
        return entry.has_initrd() if (entry := self._entry_file_of(release)) else super().has_initrd(release)

    def default_entry(self) -> Entry | None:
        entry = self._default_file()
        return Entry(entry.release, split_arguments(entry.value("options"))) if entry else None

    def argument_places(self) -> list[Place]:
        return [*(place for entry in self._entry_files() for place in entry.places()), template(self.host)]

    def argument_edits(self, add: Sequence[str], remove: Sequence[str], untuned: Untuned) -> Edits:
        """Return the edits of the default entry and /etc/kernel/cmdline. Other entries stay, as a way back in."""
        entry = self._default_file()
        if entry is None or not entry.places():
            return {}
        return {**entry.edits(add, remove, untuned), **template_edits(entry, add, remove=remove, untuned=untuned)}

    def kernel_places(self) -> list[Place]:
        return [self._default_line()]

    def kernel_edits(self, release: str) -> Edits:
        entry = self._entry_file_of(release)
        return {self._default_line(): f"{entry.id}.conf"} if entry and entry.release == release else {}

    def check(self) -> None:
        entry = self._default_file()
        layout = self.host.read("/etc/kernel/install.conf") or ""
        images = [path for mount in ESP_MOUNTS for path in self.host.glob(f"{mount}/EFI/Linux/*.efi")]
        pinned = entry and self._default_line().read() == f"{entry.id}.conf"
        builds_uki = re.search(r"""^[ \t]*layout=["']?uki""", layout, re.MULTILINE)
        if builds_uki or (entry and not entry.value("linux")) or (images and not pinned):
            raise sealed("this machine boots a unified kernel image")

    def rivals(self, path: str) -> list[str]:
        is_set = self._read_efi_variable("LoaderEntryDefault")
        return ["the EFI variable that `bootctl set-default ''` clears"] if is_set else []

    def trial_obstacle(self) -> str:
        return next((f"{rival} decides the default entry" for rival in self.rivals("")), "")

    def entry_like(self, release: str, arguments: Sequence[str]) -> str | None:
        entry = self._entry_file_of(release)
        words = (one for one in arguments if not one.startswith("initrd="))
        return _copied_entry_text(entry, "last known to boot", join_arguments(words)) if entry else None

    def _remove_own_entries(self, name: str) -> None:
        for mount in ESP_MOUNTS:
            self.host.discard_drafts(f"{mount}/loader/entries")
            for path in self.host.glob(f"{mount}/loader/entries/quietcore-{name}*.conf"):
                self.host.remove(path)
            if self.host.exists(mount + _TRIAL_INITRD):
                self.host.remove(mount + _TRIAL_INITRD)

    def takes_another_initrd(self) -> bool:
        return bool((entry := self._default_file()) and entry.value("initrd"))

    def stage(self, known: str, trial: Trial | None) -> None:
        """Make `known` the default. A `trial` matches our pattern too, and sorts first until its attempt is spent."""
        if (entry := self._default_file()) is None:
            raise RtError("systemd-boot has no entry to try. Fix its configuration.")
        folder = os.path.dirname(entry.path)
        self._remove_own_entries("trial")
        self.host.replace(f"{folder}/quietcore-known.conf", known)
        set_block(self.host, self._loader_conf, "default quietcore-*\n")
        if trial:
            if trial.initrd:
                self.host.replace(folder.removesuffix("/loader/entries") + _TRIAL_INITRD, trial.initrd)
            self.host.replace(_BLESSING_DROP_IN, _NO_BLESSING)
            options = extend(entry.value("options"), trial.arguments)
            first = f"initrd {_TRIAL_INITRD}\n" if trial.initrd else ""
            text = _copied_entry_text(entry, "trial boot", options, first)
            self.host.replace(f"{folder}/quietcore-trial+1.conf", text)

    def spend_trial(self) -> None:
        """Delete a trial entry that this boot skipped: systemd-boot counts only the attempts that it starts."""
        self._remove_own_entries("trial+1")

    def unstage(self) -> None:
        self._remove_own_entries("trial")
        set_block(self.host, self._loader_conf, None)
        self._remove_own_entries("known")
        self.host.remove(_BLESSING_DROP_IN)
        self.host.remove_if_empty(os.path.dirname(_BLESSING_DROP_IN))
