"""TuneD, whose isolating profiles set the same knobs as we do."""

from __future__ import annotations

import re

from .._errors import RtError
from .._machine import systemd
from .model import DRIFT, KEPT, OK, Finding, Kind

_UNIT = "tuned.service"
_PROFILE_FOLDERS = ("/etc/tuned/profiles", "/etc/tuned", "/usr/lib/tuned/profiles", "/usr/lib/tuned")
_WANTED = "no isolating profile"


class Tuned(Kind):
    """Switch off a TuneD profile that isolates CPUs. Other profiles can stay."""

    # A change of profile writes knobs that block on every CPU.
    always_waits_for_every_cpu = True

    def _active_profiles(self) -> list[str]:
        return (self.host.value("/etc/tuned/active_profile") or "").split()

    def _isolates(self, profile: str, seen: set[str]) -> bool:
        """Return whether a TuneD profile isolates CPUs, itself or through a profile that it includes."""
        if profile in seen:
            return False
        seen.add(profile)
        # A profile in /etc can include the system's profile of the same name.
        text = "\n".join(self.host.read(f"{folder}/{profile}/tuned.conf") or "" for folder in _PROFILE_FOLDERS)
        included = re.findall(r"[\w.-]+", " ".join(re.findall(r"^[ \t]*include\s*=(.*)", text, re.MULTILINE)))
        isolates = re.search(r"^[^#\n]*\b(isolated_cores|isolcpus)\b", text, re.MULTILINE)
        return bool(isolates) or any(self._isolates(other, seen) for other in included)

    def has_isolating_profile(self) -> bool:
        return any(self._isolates(profile, set()) for profile in self._active_profiles())

    def compare(self) -> Finding:
        profiles = self._active_profiles()
        if self.has_isolating_profile():
            unit = systemd.unit_states(self.host, [_UNIT]).get(_UNIT)
            if unit and (unit.active or unit.file_state == "enabled"):
                return Finding(DRIFT, wanted=_WANTED, running=" ".join(profiles), stored=" ".join(profiles))
        return Finding(OK, _WANTED, stored=" ".join(profiles) or "none")

    def check(self) -> None:
        """Refuse to switch off TuneD's profile without the user's consent."""
        if not self.context.replace_tuned:
            raise RtError(
                f"rt_tuned='refuse': TuneD's profile {' '.join(self._active_profiles())} isolates CPUs, and would "
                "fight over the same knobs. "
                "Run once with -e rt_tuned=replace, or choose a profile that does not isolate."
            )

    def _run_tuned_adm(self, *words: str) -> None:
        self.host.run("systemctl", "start", "--", _UNIT)
        self.host.run("tuned-adm", *words)

    def apply(self) -> None:
        """Switch off TuneD's profile. TuneD then takes its changes back, and stays out of the way after a reboot."""
        self.record.remember({"profiles": (self._active_profiles(), [])})
        self._run_tuned_adm("off")

    def check_revert(self) -> None:
        if systemd.unit_files(self.host, _UNIT):
            self.host.locate("tuned-adm")

    def revert(self) -> Finding:
        original = self.record.original("profiles")
        actual = self._active_profiles()
        if actual not in (original, []) or not self.host.which("tuned-adm"):
            return Finding(KEPT, running=" ".join(actual) or "not installed")
        if actual != original:
            self._run_tuned_adm("profile", *original)
        return Finding(OK, note=f"{' '.join(original)} is active again; its own boot arguments need a reboot")
