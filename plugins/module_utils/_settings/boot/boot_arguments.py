"""The setting for the kernel's boot arguments."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ..._errors import RtError
from ..._machine.kernel import argument_matches, join_arguments, live_arguments, split_arguments
from ..file import text_diff
from ..loaders.base import Edits, Entry
from ..loaders.detect import MANUAL
from ..loaders.lines import unedit
from ..loaders.places import template
from ..model import DRIFT, KEPT, OK, PENDING, UNSUPPORTED, Activity, Diff, Finding
from .argument_rules import clashing_page_count, fault_of_line, in_plain_order, overrides
from .boot_files import COPIED_TRIAL, BootFileOwner

_TOUCHED = "argument "
_LINE = "kernel command line"


def command_line_diff(before: list[str], after: list[str]) -> Diff:
    return text_diff(_LINE, f"{join_arguments(before)}\n", f"{join_arguments(after)}\n")


def _is_same_line(one: str, other: str) -> bool:
    """Whether two kernel command lines are equal, apart from an order of arguments that has no effect."""
    parts = [f" {line} ".partition(" -- ") for line in (one, other)]
    first, second = ((in_plain_order(split_arguments(own)), for_init.split()) for own, _dashes, for_init in parts)
    return first == second


class BootArguments(BootFileOwner):
    """Add the value's kernel arguments to the default boot entry. The option `remove` lists those to take out."""

    def _fault(self, arguments: list[str]) -> str:
        """Return why our arguments would not all take effect among `arguments`, or "" if they would."""
        return fault_of_line(arguments, self.setting.value, self.setting.options["remove"])

    def _recorded_patterns(self) -> set[str]:
        """Return the arguments that earlier runs have recorded as set or removed."""
        return {key.removeprefix(_TOUCHED) for key in self.record.keys if key.startswith(_TOUCHED)}

    def patterns(self) -> set[str]:
        """Return the arguments that we set or remove, now or earlier: a dropped one stays live until a reboot."""
        return self._recorded_patterns() | {*self.setting.value, *self.setting.options["remove"]}

    def _our_part(self, arguments: list[str]) -> str:
        """Return the arguments that we manage as one line, or "none". Firmware rewrites the other arguments."""
        patterns = self.patterns()
        return join_arguments(one for one in arguments if argument_matches(one, patterns)) or "none"

    def _activity(self, live: list[str]) -> Activity:
        """Return whether the running kernel has the wanted arguments, other arguments of ours, or none of ours."""
        patterns = self.patterns()
        if not (ours := [one for one in live if argument_matches(one, patterns)]):
            return "stopped" if self.setting.value else ""
        return "running" if sorted(ours) == sorted(self.setting.value) else "outdated"

    def _edits(self) -> Edits:
        """Return the value that each of the loader's places must hold for the wanted arguments."""
        edits = self.loader.argument_edits(self.setting.value, self.setting.options["remove"], self.untuned)
        for place in edits:
            # Other tools put their arguments after ours, which is no reason to rewrite the line.
            if place.shared and (line := place.read()) and _is_same_line(line, edits[place]):
                edits[place] = line
        return edits

    def compare(self) -> Finding:
        wanted = join_arguments(self.setting.value)
        live = live_arguments(self.host)
        if self.setting.options["loader"] == MANUAL:
            return self._compare_manual(wanted, live)
        edits = self._edits()
        entry = self.loader.default_entry()
        stored = self._our_part(entry.arguments) if entry else None
        finding = Finding(OK, wanted=wanted, running=self._our_part(live), stored=stored, activity=self._activity(live))
        fault = self._fault(entry.arguments) if entry else "there is none"
        if diff := self.diff(edits):
            finding.state = DRIFT
            finding.diff = self._line_diff(entry.arguments if entry else []) or diff
            if stored == wanted:
                lacking = ", ".join(place.name for place, value in edits.items() if place.read() != value)
                finding.note = f"{lacking} is missing or edited, so the next kernel update would change them"
        elif entry and entry.has_trial_mark:
            finding.state = DRIFT
            finding.note = COPIED_TRIAL
        elif fault and not self._in_container_without_loader():
            rivals = self.rivals(edits)
            finding.state = DRIFT
            finding.note = f"the default boot entry: {fault}{f'; see {rivals}' if rivals else ''}"
        elif self.host.in_container:
            finding.state = UNSUPPORTED
            finding.note = "written, but a container does not boot"
        elif not _is_same_line(finding.running or "", finding.stored or ""):
            finding.state = PENDING
            finding.needs = "reboot"
        if finding.state == DRIFT and (consent := self.loader.withheld()):
            self.check()
            finding.state = PENDING
            finding.needs = "user"
            finding.note = f"writing it needs -e {consent}=true"
        return finding

    def _line_diff(self, arguments: list[str]) -> Diff | None:
        """Return a diff from these arguments to the tuned command line, or None where the line stays the same."""
        after = [one for one in arguments if not argument_matches(one, self.patterns())] + self.setting.value
        return None if sorted(after) == sorted(arguments) else command_line_diff(arguments, after)

    def applied_diff(self, expected: Diff) -> Diff:
        """Return the diff with the loader's real command line: it picks the order, and may restore arguments."""
        entry = self.loader.default_entry() if expected["after_header"] == _LINE else None
        return {**expected, "after": f"{join_arguments(entry.arguments)}\n"} if entry else expected

    def _compare_manual(self, wanted: str, live: list[str]) -> Finding:
        """Compare the wanted arguments with the running kernel's, for a loader that the user edits by hand."""
        if self.host.in_container:
            return Finding(UNSUPPORTED, wanted, note="a container does not boot")
        finding = Finding(OK, wanted, self._our_part(live), activity=self._activity(live))
        if fault := self._fault(live):
            note = f"the running command line: {fault}. {self.setting.options['advice']}"
            return replace(finding, state=PENDING, note=note, needs="user")
        return finding

    def _in_container_without_loader(self) -> bool:
        return self.host.in_container and not self.loader.is_installed()

    def check(self) -> None:
        # A TuneD profile that is about to be replaced takes its arguments along.
        self._check(with_variables=not self.context.replace_tuned)

    def _check(self, with_variables: bool) -> None:
        """Raise RtError if the arguments cannot be written or would clash. Optionally check GRUB's variables too."""
        self.check_places(edits := self._edits())
        self.loader.check_arguments(self.setting.value, self.setting.options["remove"], edits)
        if entry := self.loader.default_entry():
            self._check_huge_pages(entry.arguments)
            if with_variables:
                self._check_variables(entry)

    def _check_huge_pages(self, arguments: list[str]) -> None:
        earlier = [one for one in self._recorded_patterns() if one.startswith("hugepages=")]
        gone = [*self.setting.options["remove"], *earlier]
        line = [one for one in arguments if not argument_matches(one, gone)]
        if clash := clashing_page_count(line + self.setting.value, self.setting.value):
            raise RtError(
                f"rt_boot_extra_args: the command line would be ambiguous: {clash}. "
                "Put the old hugepagesz= and hugepages=, with their values, into rt_boot_remove_args."
            )

    def _check_variables(self, entry: Entry) -> None:
        """Raise RtError if a GRUB variable that is not ours to edit has an argument that conflicts with ours."""
        for name, words in entry.variables.items():
            if theirs := [one for one in words if overrides(one, self.setting.value, self.setting.options["remove"])]:
                profile = self.host.value("/etc/tuned/active_profile") if name == "tuned_params" else ""
                owner = f"TuneD's profile {profile}" if profile else "something else"
                remedy = "Choose a profile without it" if profile else "Take it out of that variable"
                raise RtError(
                    f"{owner} puts {join_arguments(theirs)} on the command line through GRUB's ${name}, against ours. "
                    f"{remedy}, or have the same value in rt_boot_extra_args."
                )

    def apply(self) -> None:
        # Another kernel, and with it another entry, may have become the default since the first check.
        self._check(with_variables=True)
        self.record.remember({_TOUCHED + pattern: (None, None) for pattern in self.patterns()})
        if self._in_container_without_loader():
            self.write(self._edits())
        else:
            self.install(self._edits(), self._entry_fault, self.loader.argument_places())

    def _entry_fault(self, entry: Entry) -> str:
        fault = self._fault(entry.arguments)
        return fault and f"the default entry is wrong: {fault}"

    def recognise(self, was_planned: bool) -> Mapping[str, tuple[Any, Any]]:
        """Rebuild a lost record from the loader's files. A line counts as our edit only if we had planned it."""
        if self.setting.options["loader"] == MANUAL or not (self.host.in_container or self.loader.is_installed()):
            return {}
        ours = join_arguments(self.setting.value)
        edits = self._edits()
        found = self.recognise_drop_ins(self.loader.argument_places())
        holding = {place: line for place, line in edits.items() if ours and ours in (place.read() or "")}
        found |= self.recognise_lines(holding, lambda line: unedit(line, "", ours) if was_planned else line)
        return found and {**found, **{_TOUCHED + pattern: (None, None) for pattern in self.patterns()}}

    def check_revert(self) -> None:
        if consent := self.loader.withheld():
            raise RtError(f"taking our arguments out of {self.setting.target} needs -e {consent}=true.")
        super().check_revert()

    def _awaited_reboot(self) -> Finding | None:
        """Return a finding where the running kernel has other arguments of ours than the default entry."""
        entry = self.loader.default_entry()
        running = self._our_part(live_arguments(self.host))
        if entry and not self.host.in_container and not _is_same_line(running, self._our_part(entry.arguments)):
            return Finding(PENDING, self._our_part(entry.arguments), running, needs="reboot")
        return None

    def _keep_new_kernels_untuned(self) -> None:
        """Leave the untuned line in /etc/kernel/cmdline. Without that file, a new kernel gets the running arguments."""
        place = template(self.host)
        runs_ours = not set(self.setting.value).isdisjoint(live_arguments(self.host))
        if runs_ours and place in self.loader.argument_places() and place.read() is None:
            edits = self.loader.argument_edits((), (), self.untuned)
            # Our hook for new kernels may have made the folder, and cannot remove it while the line is in it.
            self.write({place: edits[place]} if place in edits else {}, folders=[os.path.dirname(place.path)])

    def revert(self) -> Finding:
        only_untuned_line_is_left = self.files() == [template(self.host).path]
        if only_untuned_line_is_left and (waiting := self._awaited_reboot()):
            return waiting
        if kept := self.uninstall(self.loader.argument_places()):
            return Finding(KEPT, stored=f"{kept} was edited by someone else")
        if waiting := self._awaited_reboot():
            self._keep_new_kernels_untuned()
        return waiting or Finding(OK)
