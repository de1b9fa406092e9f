"""The PREEMPT_RT kernel as the loader's default. The value is a release, or empty for the newest installed."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from ..._errors import RtError
from ..._machine.kernel import built_realtime, installed_releases, read_kernel, release_order
from ..loaders.base import Entry
from ..loaders.detect import MANUAL
from ..model import DRIFT, KEPT, OK, PENDING, UNSUPPORTED, Activity, Finding
from .boot_files import COPIED_TRIAL, BootFileOwner
from .kernel_packages import KernelPackages

_WAYS_OUT = (
    "Give it what it lacks, name another in rt_kernel_packages, list a driver that you can do without in "
    "rt_kernel_ignored_drivers, or set rt_kernel_install: false."
)
# Builds with lock checking, or with another page size.
_VARIANTS = {"debug", "dbg", "16k", "64k"}
# These say which version of Debian a kernel was built for.
_ORIGINS = {"bpo", "deb"}


def _words(name: str) -> set[str]:
    """Return the words of a kernel's or a package's name that tell its flavour, such as "rt" or "64k"."""
    return set(re.findall(r"\d+k\b|[a-z]+", name)) - _ORIGINS


def is_same_family(release: str, other: str) -> bool:
    """Whether two kernel releases are of one flavour. Word order is ignored: RHEL 9.3 moved "rt" to the end."""
    return _words(release) == _words(other)


def without_unasked_variants(releases: Sequence[str], running: str, packages: Sequence[str]) -> list[str]:
    """Drop debug and page-size variants that neither run nor are named in `packages`. The best match is last."""
    asked = _VARIANTS & _words(" ".join([running, *packages]))
    allowed = [release for release in releases if _words(release) & _VARIANTS <= asked]
    return sorted(allowed, key=lambda release: len(_words(release) & asked))


class RtKernel(BootFileOwner, KernelPackages):
    """Install an RT kernel as the default. Options: KernelPackages', `loader`, `runs_guests`, `ignored_drivers`."""

    kernel_wide = True

    @property
    def _running(self) -> str:
        return read_kernel(self.host)["release"] or ""

    @property
    def _runs_wanted_rt_kernel(self) -> bool:
        return bool(read_kernel(self.host)["realtime"]) and self.setting.value in ("", self._running)

    def _candidate_releases(self) -> list[str]:
        """Return the installed RT kernel releases that fit the setting. The best is last."""
        releases = [release for release in installed_releases(self.host) if built_realtime(self.host, release)]
        if self.setting.value:
            return [release for release in releases if release == self.setting.value]
        return without_unasked_variants(releases, self._running, self.setting.options["packages"])

    def _reason_to_pass_over(self, release: str) -> str:
        """Return why the running RT kernel should not be replaced by `release`, or "" if it may be."""
        if release == self._running or not self._runs_wanted_rt_kernel:
            return ""
        # A vendor's or a self-built RT kernel is never traded for another family's.
        if not is_same_family(release, self._running):
            return f"{release} is of another family than the running kernel. Name it in rt_kernel_version to have it"
        return "" if self._incomplete(release) else self._shortcoming(release)

    def _chosen_release(self) -> str | None:
        """Return the installed RT kernel release that should boot, or None."""
        return next((one for one in reversed(self._candidate_releases()) if not self._reason_to_pass_over(one)), None)

    def _shortcoming(self, release: str) -> str:
        if release == self._running:
            return ""
        from .kernel_fitness import shortcoming

        options = self.setting.options
        runs_guests = options.get("runs_guests", False)
        ignored = options.get("ignored_drivers", ())
        return shortcoming(self.host, release, running=self._running, runs_guests=runs_guests, ignored=ignored)

    def _lacks_initrd(self, release: str) -> bool:
        from .kernel_fitness import needs_initrd

        if self.loader.has_initrd(release):
            return False
        return self.loader.has_initrd(self._running) or needs_initrd(self.host, release)

    def _has_lost_kvm(self) -> bool:
        """Whether a hypervisor runs an RT kernel whose KVM is in a package that it lacks."""
        options = self.setting.options
        if not (options.get("runs_guests") and options.get("extras")) or self.host.exists("/dev/kvm"):
            return False
        from .kernel_fitness import listed_modules

        modules = listed_modules(self.host, self._running)
        return bool(modules) and "kvm" not in (*modules, *options["ignored_drivers"])

    def _incomplete(self, release: str | None) -> str:
        """Describe what is still missing from a kernel's installation, or return "" if it is complete."""
        if release == self._running:
            return "installs the package with its KVM" if self._has_lost_kvm() else ""
        if release is None or self.unfinished(release):
            return f"installs {', '.join(self.setting.options['packages'])}"
        if unbuilt := self.unbuilt(release):
            return f"DKMS has not built {', '.join(unbuilt)} for it"
        return "it has no initrd" if self._lacks_initrd(release) else ""

    def _unready(self, release: str | None) -> str:
        """Return why a kernel is not ready to boot, being incomplete or unfit for this machine, or ""."""
        return self._incomplete(release) or self._shortcoming(release or "")

    def compare(self) -> Finding:
        running = self._running
        wanted = self.setting.value or "a PREEMPT_RT kernel"
        if self.setting.options["loader"] == MANUAL or not self.loader.chooses_kernel():
            is_running = self._runs_wanted_rt_kernel
            return Finding(OK, wanted, running, activity="running") if is_running else self._compare_unlisted(wanted)
        release = self._chosen_release()
        entry = self.loader.default_entry()
        stored = entry.release if entry else None
        activity: Activity = "running" if (release or self.setting.value) == running else "stopped"
        finding = partial(Finding, wanted=release or wanted, running=running, stored=stored, activity=activity)
        edits = self.loader.kernel_edits(release) if release else {}
        if self._runs_wanted_rt_kernel and not edits:
            note = "" if stored == running else "already RT, but not in the loader's menu, so it is left alone"
            return finding(UNSUPPORTED if note else OK, wanted=wanted, activity="running", note=note)
        if (note := self._unready(release) or self.loader.pin_obstacle()) or not edits:
            return finding(DRIFT, note=note)
        if (diff := self.diff(edits)) or stored != release:
            note = f"{release} is not pinned, so another kernel could take its place" if stored == release else ""
            return finding(DRIFT, diff=diff, note=note)
        if entry and entry.has_trial_mark:
            return finding(DRIFT, note=COPIED_TRIAL)
        if release != running:
            return finding(PENDING, needs="reboot")
        return self._compare_with_newer(running)

    def _compare_with_newer(self, running: str) -> Finding:
        """Return the finding for a running, default RT kernel: OK, unless a newer update cannot be used."""
        finding = Finding(OK, wanted=running, running=running, stored=running, activity="running")
        if newer := [one for one in self._candidate_releases() if release_order(one) > release_order(running)]:
            is_update = is_same_family(newer[-1], running)
            finding.note = f"a newer RT kernel is passed over: {self._reason_to_pass_over(newer[-1])}"
            finding.state = PENDING if is_update else OK
            finding.needs = "user" if is_update else ""
        return finding

    def _compare_unlisted(self, wanted: str) -> Finding:
        """Return the finding for a loader in which we cannot select a kernel: only its package or the user can."""
        installs = self.setting.options["loader"] != MANUAL and self.setting.options["packages"]
        if installs and (note := self._unready(self._chosen_release())):
            return Finding(DRIFT, wanted, self._running, note=note)
        if self.installed_in_this_boot():
            return Finding(PENDING, wanted, self._running, needs="reboot")
        note = "boot one yourself, or set rt_kernel_install: false to accept this kernel"
        return Finding(PENDING, wanted, self._running, note=note, needs="user")

    def update(self) -> str:
        """Return the release of a newly installed RT kernel that can boot and is not yet the default, or ""."""
        if self.setting.value or self.setting.options["loader"] == MANUAL or not self.loader.chooses_kernel():
            return ""
        release = self._chosen_release()
        entry = self.loader.default_entry()
        is_new = release and entry and release not in (entry.release, self._running)
        return release if release and is_new and not self._unready(release) else ""

    def check(self) -> None:
        release = self._chosen_release()
        self.check_places(self.loader.kernel_edits(release or self._running))
        if obstacle := self.loader.pin_obstacle():
            raise RtError(f"{obstacle}.")
        if release is None:
            self.check_packages()
        elif not (self._incomplete(release) or self._may_be_mended(release)) and (fault := self._shortcoming(release)):
            raise RtError(f"{fault}, so it is not booted. {_WAYS_OUT}")

    def _may_be_mended(self, release: str) -> bool:
        """Whether `apply` has something to try: more drivers, or taking that kernel off the default entry."""
        entry = self.loader.default_entry()
        return bool(self.setting.options.get("extras")) or bool(entry and entry.release == release)

    def apply(self) -> None:
        release = self._chosen_release()
        if release is None or self._unready(release):
            release = self._install(release)
        if self.loader.chooses_kernel():
            if not self.loader.kernel_edits(release):
                self.loader.generate()
            self._make_default_kernel(release)

    def _install(self, release: str | None) -> str:
        """Install the RT kernel and return its release. The running kernel stays the default, also on a failure."""
        self.note_packages()
        # The new kernel may sort first. Until it is complete, the one that is known to boot stays the default.
        self.write(self.loader.kernel_edits(self._running))
        try:
            return self._finish_installation(release)
        except RtError:
            # The first error is the one to report, and the trial's entry still holds the old boot.
            with suppress(RtError):
                self._make_default_kernel(self._running)
            raise

    def _finish_installation(self, release: str | None) -> str:
        """Install what a kernel lacks (packages, DKMS modules, initrd), check its fitness, and return its release."""
        if release is None or self.unfinished(release) or self.unbuilt(release):
            self.install_packages(release)
        if (release := release or self._chosen_release()) is None:
            raise RtError(
                f"{', '.join(self.setting.options['packages'])} put no suitable PREEMPT_RT kernel into /boot. "
                "Check rt_kernel_packages and rt_kernel_version."
            )
        self.install_extras(release)
        if release == self._running:
            if self._has_lost_kvm():
                raise RtError(f"{release} lacks kvm, which every guest needs, and no repository has it. {_WAYS_OUT}")
            return release
        if self.unbuilt(release):
            self.host.run("dkms", "autoinstall", "-k", release, check=False)
        if unbuilt := self.unbuilt(release):
            raise RtError(
                f"DKMS could not build {', '.join(unbuilt)} for {release}, so the host is not rebooted into it. "
                "See make.log under /var/lib/dkms, then fix or remove the module."
            )
        if self._lacks_initrd(release):
            self._package_manager.make_initrd(release)
        if self._lacks_initrd(release):
            raise RtError(f"{release} has no initrd, so it is not booted. Make room in /boot, then run again.")
        if fault := self._shortcoming(release):
            if not self.loader.chooses_kernel():
                raise RtError(
                    f"{fault}, and its package may have made it the one that boots. DO NOT REBOOT. {_WAYS_OUT}"
                )
            raise RtError(f"{fault}, so {self._running} stays the default. {_WAYS_OUT}")
        return release

    def _make_default_kernel(self, release: str) -> None:
        def fault(entry: Entry) -> str:
            return "" if entry.release == release else f"the default kernel is {entry.release}, not {release}"

        if not (edits := self.loader.kernel_edits(release)):
            raise RtError(
                f"{self.loader.name} has no entry for the kernel {release} with the root that is running. "
                "Check the loader's own scripts."
            )
        self.install(edits, fault)

    def waits_for_every_cpu(self) -> bool:
        """Return True: installing a kernel rebuilds the initrd and the menu, which needs a turn on every CPU."""
        return True

    def recognise(self, was_planned: bool) -> Mapping[str, tuple[Any, Any]]:
        return {} if self.setting.options["loader"] == MANUAL else self.recognise_drop_ins(self.loader.kernel_places())

    def check_revert(self) -> None:
        super().check_revert()
        self.check_removal()

    def _why_unfit(self, release: str) -> str:
        """Return why an installed kernel must not be the default, or "" if it can run this machine."""
        if release == self._running or release not in installed_releases(self.host):
            return ""
        return f"{release} has no initrd" if self._lacks_initrd(release) else self._shortcoming(release)

    def _stay_on_the_running_kernel(self, fault: str) -> Finding:
        """Make the running kernel the default during a revert, and return a finding that reports `fault`."""
        running = self._running
        if self.loader.kernel_edits(running):
            self._make_default_kernel(running)
        note = f"{fault}, so {running} stays the default. Repair, remove or boot that kernel, and run revert again"
        return Finding(PENDING, running=running, note=note, needs="user")

    def _leave_the_running_kernel(self, added: list[str]) -> Finding:
        """Make the kernel from before the default, or else the newest other one that can run this machine."""
        running = self._running
        others = [one for one in installed_releases(self.host) if one not in added and self.loader.kernel_edits(one)]
        if not others:
            # Our pin is needless if no kernel was pinned before us, and each kernel that stays can boot.
            places = self.loader.kernel_places()
            if all(self.untuned(place) is None for place in places) and not any(map(self._why_unfit, added)):
                self.uninstall(places)
            return Finding(KEPT, running=running, note="we cannot have another kernel booted, so this one stays")
        others.sort(key=lambda one: one == self.release_before())
        if (release := next((one for one in reversed(others) if not self._why_unfit(one)), None)) is None:
            return self._stay_on_the_running_kernel(self._why_unfit(others[-1]))
        if (entry := self.loader.default_entry()) is None or entry.release != release:
            self._make_default_kernel(release)
        return Finding(PENDING, release, running, needs="reboot", note="the RT kernel is removed once the old one runs")

    def revert(self) -> Finding:
        added = self.added_releases()
        if self._running in added:
            return self._leave_the_running_kernel(added)
        self.remove_packages()
        # Without our pin, what is left of a kernel could be the default.
        if fault := next(filter(None, map(self._why_unfit, added)), ""):
            return self._stay_on_the_running_kernel(fault)
        kept = self.uninstall(self.loader.kernel_places())
        entry = self.loader.default_entry()
        if fault := self._why_unfit(entry.release) if entry else "":
            return self._stay_on_the_running_kernel(fault)
        return Finding(KEPT, stored=f"{kept} was changed by someone else") if kept else Finding(OK)
