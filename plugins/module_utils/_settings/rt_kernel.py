"""The PREEMPT_RT kernel: installed, with its DKMS modules built, and the loader's default.

The value is the wanted release, or empty for the newest one installed.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from .._errors import RtError
from .._machine.kernel import built_realtime, installed_releases, read_kernel
from .boot_files import BootFileOwner
from .kernel_packages import KernelPackages
from .loaders.base import Entry
from .loaders.detect import MANUAL
from .model import DRIFT, KEPT, OK, PENDING, UNSUPPORTED, Finding


def _flavour(release: str) -> str:
    return re.sub(r"\d+|\+deb|[+._-]", "", release)


class RtKernel(BootFileOwner, KernelPackages):
    kernel_wide = True

    @property
    def _running(self) -> str:
        return read_kernel(self.host)["release"] or ""

    def _release(self) -> str | None:
        """The installed kernel that should boot."""
        candidates = [release for release in installed_releases(self.host) if built_realtime(self.host, release)]
        if self.setting.value:
            candidates = [release for release in candidates if release == self.setting.value]
        elif read_kernel(self.host)["realtime"]:
            # A vendor's or a self-built RT kernel is never traded for another family's.
            candidates = [release for release in candidates if _flavour(release) == _flavour(self._running)]
        return candidates[-1] if candidates else None

    def _incomplete(self, release: str | None) -> str:
        if release is None or (release != self._running and self.unfinished(release)):
            return f"installs {', '.join(self.setting.options['packages'])}"
        unbuilt = [] if release == self._running else self.unbuilt(release)
        return f"DKMS has not built {', '.join(unbuilt)} for it" if unbuilt else ""

    def compare(self) -> Finding:
        running = self._running
        wanted = self.setting.value or "a PREEMPT_RT kernel"
        suits = bool(read_kernel(self.host)["realtime"]) and self.setting.value in ("", running)
        if self.setting.options["loader"] == MANUAL or not self.loader.lists_kernels:
            return Finding(OK, wanted, running) if suits else self._compare_unlisted(wanted)
        release = self._release()
        entry = self.loader.default_entry()
        stored = entry.release if entry else None
        edits = self.loader.kernel_edits(release) if release else {}
        if suits and not edits:
            note = "" if stored == running else "already RT, but not in the loader's menu, so it is left alone"
            return Finding(UNSUPPORTED if note else OK, wanted=wanted, running=running, stored=stored, note=note)
        if (note := self._incomplete(release)) or not edits:
            return Finding(DRIFT, wanted=release or wanted, running=running, stored=stored, note=note)
        if (diff := self.diff(edits)) or stored != release:
            note = f"{release} is not pinned, so another kernel could take its place" if stored == release else ""
            return Finding(DRIFT, wanted=str(release), running=running, stored=stored, diff=diff, note=note)
        if release != running:
            return Finding(PENDING, wanted=str(release), running=running, stored=stored, needs="reboot")
        return Finding(OK, wanted=running, running=running, stored=stored)

    def _compare_unlisted(self, wanted: str) -> Finding:
        """Only the package's own scripts can make such a loader boot it."""
        installs = self.setting.options["loader"] != MANUAL and self.setting.options["packages"]
        if installs and (note := self._incomplete(self._release())):
            return Finding(DRIFT, wanted, self._running, note=note)
        if self.installed_in_this_boot():
            return Finding(PENDING, wanted, self._running, needs="reboot")
        note = "boot one yourself, or set rt_kernel_install: false to accept this kernel"
        return Finding(PENDING, wanted, self._running, note=note, needs="user")

    def check(self) -> None:
        self.check_places(self.loader.kernel_edits(self._release() or self._running))
        if self._release() is None:
            self.check_packages()

    def apply(self) -> None:
        release = self._release()
        if release is None or self._incomplete(release):
            release = self._install(release)
        if self.loader.lists_kernels:
            if not self.loader.kernel_edits(release):
                self.loader.generate()
            self._select(release)

    def _install(self, release: str | None) -> str:
        self.note_packages()
        # The new kernel may sort first. Until it is complete, the one that is known to boot stays the default.
        self.write(self.loader.kernel_edits(self._running))
        self.install_packages(release)
        if (release := self._release()) is None:
            raise RtError(
                f"{', '.join(self.setting.options['packages'])} put no suitable PREEMPT_RT kernel into /boot. "
                "Check rt_kernel_packages and rt_kernel_version."
            )
        if self.unbuilt(release):
            self.host.run("dkms", "autoinstall", "-k", release, check=False)
        if unbuilt := self.unbuilt(release):
            if self.loader.lists_kernels:
                self._select(self._running)
            raise RtError(
                f"DKMS could not build {', '.join(unbuilt)} for {release}, so the host is not rebooted into it. "
                "See make.log under /var/lib/dkms, then fix or remove the module."
            )
        return release

    def _select(self, release: str) -> None:
        def fault(entry: Entry) -> str:
            return "" if entry.release == release else f"the default kernel is {entry.release}, not {release}"

        if not (edits := self.loader.kernel_edits(release)):
            raise RtError(f"{self.loader.name} has no entry for the kernel {release}. Check the loader's own scripts.")
        self.install(edits, fault)

    def waits_for_every_cpu(self) -> bool:
        """A kernel's package rebuilds the initrd and the boot menu."""
        return True

    def recognise(self, was_planned: bool) -> Mapping[str, tuple[Any, Any]]:
        return {} if self.setting.options["loader"] == MANUAL else self.recognise_drop_ins(self.loader.kernel_places())

    def check_revert(self) -> None:
        super().check_revert()
        self.check_removal()

    def revert(self) -> Finding:
        running = self._running
        added = self.added_releases()
        if running in added:
            others = [
                one for one in installed_releases(self.host) if one not in added and self.loader.kernel_edits(one)
            ]
            if not others:
                return Finding(KEPT, running=running, note="we cannot have another kernel booted, so this one stays")
            release = self.release_before() if self.release_before() in others else others[-1]
            if (entry := self.loader.default_entry()) is None or entry.release != release:
                self._select(release)
            note = "the RT kernel is removed once the old one runs"
            return Finding(PENDING, release, running, needs="reboot", note=note)
        self.remove_packages()
        if kept := self.uninstall(self.loader.kernel_places()):
            return Finding(KEPT, stored=f"{kept} was changed by someone else")
        return Finding(OK)
