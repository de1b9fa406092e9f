"""Changing a boot loader's places so that it can be taken back, and so that a failure leaves the boot as it was."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

from ..._errors import RtError
from ..._machine.kernel import installed_releases, without_trial
from ..file import is_ours, text_diff
from ..loaders.base import Edits, Entry, Loader
from ..loaders.detect import loader_class
from ..loaders.lines import holds_edit, likeliest_edit, unedit
from ..loaders.places import Place, template
from ..loaders.table import LOADERS
from ..model import Diff, Kind, out_of_reach

_PLACE = "place "
COPIED_TRIAL = "the default entry has the arguments of a trial boot, copied from the running kernel's line"


class BootFileOwner(Kind):
    """The base class of settings that edit a boot loader's files, and can put them back.

    The record holds, for each place, the folders made for it, and pairs of its value without and with our edit.
    """

    @cached_property
    def loader(self) -> Loader:
        options = {**self.setting.options, "allow_uboot_env": self.context.allow_uboot_env}
        return loader_class(options["loader"])(self.host, options)

    def _pairs(self, key: str) -> list[list[str | None]]:
        """Return the recorded [untuned, tuned] values of a place, newest first."""
        return self.record.written(key)[::-1] if key in self.record.keys else []

    def untuned(self, place: Place) -> str | None:
        """Return what a place would hold without our arguments, and without any that were copied from a trial."""
        value = self._without_ours(place)
        return without_trial(value) if value and place.shared else value

    def _without_ours(self, place: Place) -> str | None:
        """Return a place's present value with our recorded edits undone."""
        value = place.read()
        pairs = self._pairs(_PLACE + place.name)
        if known := [pair for pair in pairs if value in pair]:
            return known[0][0]
        if value is None or not place.shared:
            return pairs[0][0] if pairs and not place.shared else value
        # Someone else has edited the line, or the system has made it from one that holds our arguments.
        own = [(old, new) for old, new in pairs[:1] if old and new and old != new]
        edits = own + self._inherited_edits(value, is_known=bool(own))
        return unedit(value, *likeliest_edit(value, edits)) if edits else value

    def _inherited_edits(self, line: str, is_known: bool) -> list[tuple[str, str]]:
        """Return the recorded edits that a line can have inherited: those that the template now passes on.

        A line with a known edit can have been made again from the template. Any other can also hold an older edit.
        """
        pairs = [pair for key in self.record.keys if key.startswith(_PLACE) for pair in self._pairs(key)]
        held = [(old, new) for old, new in pairs if old and new and holds_edit(line, old, new)]
        passed_on = next((new for _old, new in self._pairs(_PLACE + template(self.host).name)), None) or ""
        return [edit for edit in held if holds_edit(passed_on, *edit)] or ([] if is_known else held[:1])

    def diff(self, edits: Edits) -> Diff | None:
        """Return a diff between the loader's present files and these edits, or None where nothing would change."""
        differing = {place.name: (found, value) for place, value in edits.items() if (found := place.read()) != value}
        if not differing:
            return None
        before, after = (
            "".join(f"{name}:\n{(pair[side] or '').rstrip()}\n" for name, pair in differing.items()) for side in (0, 1)
        )
        return text_diff(f"{self.loader.name} configuration", before, after)

    def check_places(self, edits: Edits) -> None:
        self.loader.check()
        for place in edits:
            place.check()

    def write(self, edits: Edits, others: Sequence[Place] = (), folders: Sequence[str] = ()) -> None:
        """Record the originals, then write the edits.

        `others` are noted as they are, so that what they held before us is never taken for ours, and what they have
        inherited from an earlier edit stays known as ours.
        A revert removes those of `folders` that it leaves empty, like the folders that are made here.
        """
        untouched = [place for place in others if _PLACE + place.name not in self.record.keys and place.shared]
        pairs = {place: [self.untuned(place), place.read()] for place in untouched}
        pairs.update({place: [self.untuned(place), value] for place, value in edits.items()})
        self.record.remember(
            {
                _PLACE + place.name: ([*self.host.missing_folders(os.path.dirname(place.path)), *folders], pair)
                for place, pair in pairs.items()
            }
        )
        _write_places_that_differ(edits)

    def install(self, edits: Edits, fault: Callable[[Entry], str], others: Sequence[Place] = ()) -> None:
        """Write the edits and generate the menu, or put all back. `fault` judges the entry: exit codes can lie."""
        self.loader.remove_copied_trial()
        previous = {place: place.read() for place in edits}
        names = ", ".join(place.name for place in edits)
        try:
            self.write(edits, others)
            self.loader.generate()
            entry = self.loader.default_entry()
            if entry and entry.has_trial_mark:
                raise RtError(
                    f"{COPIED_TRIAL}. Take quietcore.trial and its panic=10 out of the loader's own settings."
                )
            if problem := fault(entry) if entry else "there is no default Linux entry":
                rivals = self.rivals(edits)
                advice = f"See {rivals}, which overrides ours" if rivals else "Check the loader's own scripts"
                raise RtError(f"after changing the {self.loader.name} configuration, {problem}. {advice}.")
        except RtError as error:
            try:
                _write_places_that_differ(previous)
                self.loader.generate()
            except RtError:
                raise RtError(
                    f"{error} We tried to put {names} back, but generating still fails. Fix that before any reboot."
                ) from error
            raise RtError(f"{error} We put {names} back, and did not reboot the host.") from error

    def rivals(self, edits: Edits) -> str:
        """Return the other files that could override these edits, as a comma-separated text."""
        return ", ".join(dict.fromkeys(rival for place in edits for rival in self.loader.rivals(place.path)))

    def waits_for_every_cpu(self) -> bool:
        """Whether the loader's generator flushes the disks' caches, which needs a turn on every CPU."""
        return self.setting.options["loader"] in LOADERS and self.loader.probes_disks

    def recognise_drop_ins(self, places: Sequence[Place]) -> dict[str, tuple[Any, Any]]:
        """Return record entries for the places that are files with our header, to rebuild a lost record."""
        return {_PLACE + place.name: ([], [None, text]) for place in places if is_ours(text := place.read())}

    def recognise_lines(self, edits: Edits, take_ours_out: Callable[[str], str]) -> dict[str, tuple[Any, Any]]:
        """Return record entries for the shared command lines in `edits`, to rebuild a lost record."""
        lines = {place: line for place in edits if place.shared and (line := place.read())}
        return {_PLACE + place.name: ([], [take_ours_out(line), line]) for place, line in lines.items()}

    def _recorded_paths(self) -> dict[str, str]:
        keys = (key for key in self.record.keys if key.startswith(f"{_PLACE}/"))
        return {key: key.removeprefix(_PLACE).partition(" (")[0] for key in keys}

    def files(self) -> list[str]:
        return list(self._recorded_paths().values())

    def check_revert(self) -> None:
        """Raise RtError if the loader's files that a revert must restore are missing, as with /boot unmounted."""
        if not self.record.keys or self.host.in_container:
            return
        if not self.loader.is_installed() or self.loader.default_entry() is None:
            problem = f"the {self.loader.name} configuration cannot be read"
            raise out_of_reach(problem, "Mount /boot and the EFI or firmware partition")
        for key, path in self._recorded_paths().items():
            if not self.host.exists(path) and self._should_exist(key, path):
                remedy = "Mount or restore it, or create it empty if it is gone for good"
                raise out_of_reach(f"{path} is missing", remedy)

    def _should_exist(self, key: str, path: str) -> bool:
        """Whether a recorded file must exist: someone else's that we edited, unless its kernel has gone or moved."""
        untuned, tuned = self._pairs(key)[0]
        if untuned == tuned or (untuned is None and key == _PLACE + path):
            return False
        folder, name = os.path.split(path)
        if not folder.endswith("/loader/entries"):
            return True
        return any(
            release in name and not any(release in other for other in self.host.names(folder))
            for release in installed_releases(self.host)
        )

    def uninstall(self, places: Sequence[Place]) -> str:
        """Restore these places and regenerate the menu, repeatably. Return the names of those kept as others' edits."""
        keys = [key for key in self.record.keys if key.startswith(_PLACE)]
        if not keys:
            return ""
        kept = [place for place in places if self._was_changed_by_someone_else(place)]
        originals = {place: self.untuned(place) for place in places if place not in kept}
        _write_places_that_differ(originals)
        if stuck := [place.name for place, value in originals.items() if place.read() != value]:
            raise out_of_reach(f"{stuck[0]} does not keep what is written", "Find out what changes it")
        for folder in (folder for key in keys for folder in self.record.original(key)):
            self.host.remove_if_empty(folder)
        if self.loader.is_installed():
            self.loader.generate()
        self.loader.reverted()
        self.record.forget(keys)
        return ", ".join(place.name for place in kept)

    def _was_changed_by_someone_else(self, place: Place) -> bool:
        value = place.read()
        pairs = self._pairs(_PLACE + place.name)
        return bool(pairs) and value is not None and not place.shared and not any(value in pair for pair in pairs)


def _write_places_that_differ(values: Mapping[Place, str | None]) -> None:
    for place, value in values.items():
        if place.read() != value:
            place.write(value)
