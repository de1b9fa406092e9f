"""The shared behaviour of settings that are a set of keys, each with a value to read and write."""

from __future__ import annotations

import errno
import os
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from .model import BLOCKED, DRIFT, KEPT, OK, PENDING, UNSUPPORTED, Finding, Kind

# The kernel's internal ENOTSUPP, which leaks out of some knobs and has no name in libc.
_ENOTSUPP = 524
_ABSENT = "not applicable on this machine"
UNREADABLE = "unreadable"
CHANGED_SINCE_BOOT = "something else has changed it since this boot set it"


class Survey(NamedTuple):
    # Key → the value that it holds.
    found: dict[str, str]
    # Those among them that are worth writing.
    wrong: dict[str, str]
    # Key → the reason against writing it, for the other wrong ones.
    refused: dict[str, str]


def summarise(items: Iterable[str], limit: int = 6) -> str:
    listed = list(items)
    return ", ".join(listed[:limit]) + (f" and {len(listed) - limit} more" if len(listed) > limit else "")


class Values(Kind):
    """A setting that is a set of keys, each with a value. Option: `disruptive` waits for consent or the next boot."""

    at_boot = True
    kernel_wide = True
    # Why a setting that the inventory asks for has no key that can be set, and what to do about it.
    lack = "this machine has no such knob, or its kernel cannot set it. Check the name, and that its driver is loaded"
    # The keys that a knob of the user's has taken over.
    overridden: frozenset[str] = frozenset()
    # That of the last comparison. Every `apply` comes straight after one.
    _surveyed = Survey({}, {}, {})
    # What `apply` has just read back. In a boot, where nothing else runs yet, the next comparison takes that.
    _read_back: Mapping[str, str] = {}

    def wanted(self) -> dict[str, str]:
        raise NotImplementedError

    def knob_files(self) -> dict[str, str]:
        """The file under /sys of each key that has one."""
        return {}

    def _still_wanted(self) -> dict[str, str]:
        return {key: value for key, value in self.wanted().items() if key not in self.overridden}

    def read(self, key: str) -> str | None:
        """A key's value. None where the key does not exist."""
        raise NotImplementedError

    def write(self, key: str, value: str) -> None:
        raise NotImplementedError

    def matches(self, key: str, actual: str, wanted: str) -> bool:
        return actual == wanted

    def describe(self, values: dict[str, str]) -> str:
        distinct = {" ".join(value.split()) for value in values.values()}
        return distinct.pop() if len(distinct) == 1 else summarise(f"{key}={value}" for key, value in values.items())

    def refusal(self, key: str, wanted: str) -> str | None:
        """Why a key that is wrong is not written."""
        at_boot, keys = self.context.set_at_boot.get(self.setting.id, (None, frozenset()))
        if at_boot == self.setting.value and key in keys:
            return CHANGED_SINCE_BOOT
        value, reason = self.context.refusals.get(self.setting.id, {}).get(key, (None, None))
        return reason if value == wanted else None

    def survey(self) -> Survey:
        found, wrong, refused = self._surveyed = Survey({}, {}, {})
        read_back = self._read_back
        self._read_back = {}
        for key, wanted in self._still_wanted().items():
            try:
                actual = read_back.get(key) or self.read(key)
            except OSError as error:
                found[key] = UNREADABLE
                refused[key] = reason_for(error.errno)
                continue
            if actual is None:
                continue
            found[key] = actual
            if self.matches(key, actual, wanted):
                continue
            if reason := self.refusal(key, wanted):
                refused[key] = reason
            else:
                wrong[key] = actual
        return self._surveyed

    def keys_in_place(self) -> list[str]:
        found, wrong, refused = self._surveyed
        return [key for key in found if key not in wrong and key not in refused]

    def compare(self) -> Finding:
        found, wrong, refused = self.survey()
        wanted = str(self.setting.value)
        if wrong and self.must_wait():
            return Finding(
                PENDING,
                wanted,
                self.describe(wrong),
                note="set at the next boot, or now with rt_allow_disruption",
                needs="reboot",
            )
        if wrong:
            return Finding(DRIFT, wanted, self.describe(wrong))
        if dropped := self._dropped():
            return Finding(DRIFT, wanted, self.describe(found), note=f"no longer wanted on {summarise(dropped)}")
        if not found and self.overridden:
            return Finding(OK, wanted, "left to rt_sysfs")
        if not found or (refused and set(refused.values()) == {_ABSENT}):
            return Finding(UNSUPPORTED, wanted, note=self.lack if self.setting.options.get("asked") else _ABSENT)
        if refused:
            running = self.describe({key: found[key] for key in refused})
            remedy = "Remove what does that" if CHANGED_SINCE_BOOT in refused.values() else "Change the variable"
            note = f"{summarise(sorted(set(refused.values())))}. {remedy}, or add this setting to rt_skip"
            return Finding(BLOCKED, wanted, running, note=note, conflict=True)
        return Finding(OK, wanted, self.describe(found))

    def must_wait(self) -> bool:
        was_live = any(self.record.written(key)[-1] == self.setting.value for key in self.record.keys)
        return bool(self.setting.options.get("disruptive")) and not self.context.may_disrupt(was_live)

    def _dropped(self) -> list[str]:
        wanted = self._still_wanted()
        return [
            key
            for key in self.record.keys
            if key not in wanted and not self.protects_a_cpu_still(key) and self.read(key) is not None
        ]

    def protects_a_cpu_still(self, key: str) -> bool:
        """For a setting with a key for each of the option `cpus`, whose keys end in or hold their CPU's number."""
        cpu = re.search(r"/(?:cpu)?(\d+)(?:/|$)", key) if "cpus" in self.setting.options else None
        return cpu is not None and int(cpu[1]) in self.context.still_protected

    def apply(self) -> None:
        self._restore(dropped := self._dropped())
        self.record.forget(dropped)
        wanted = self.wanted()
        wrong = self._surveyed.wrong
        first_time = wrong.keys() - self.record.keys.keys()
        untouched = []
        self.record.remember({key: (actual, wanted[key]) for key, actual in wrong.items()})
        read_back: dict[str, str] = {}
        for key, actual in wrong.items():
            if reason := self._attempt(key, wanted[key], read_back):
                self.context.refusals.setdefault(self.setting.id, {})[key] = [wanted[key], reason]
                if self.read(key) == actual:
                    untouched.append(key)
        self.was_turned_down = bool(wrong) and len(untouched) == len(wrong) and not dropped
        # What the kernel would not let us change has nothing to be put back.
        self.record.forget([key for key in untouched if key in first_time])
        self._read_back = read_back if self.context.mode == "boot" else {}

    def _attempt(self, key: str, value: str, read_back: dict[str, str]) -> str | None:
        """Write one key, and note what it holds then. Gives the reason where that is not the value."""
        try:
            self.write(key, value)
        except OSError as error:
            return reason_for(error.errno)
        if (actual := self.read(key)) is None:
            return None
        read_back[key] = actual
        return None if self.matches(key, actual, value) else f"the kernel kept {actual}"

    def revert(self) -> Finding:
        theirs, stuck = self._restore(list(self.record.keys))
        self.record.forget([key for key in self.record.keys if key not in stuck])
        notes = [f"someone else has since changed it to {self.describe(theirs)}"] if theirs else []
        notes += [f"it cannot be put back from {self.describe(stuck)} before the next boot"] if stuck else []
        return Finding(KEPT, note="; ".join(notes), needs="reboot" if stuck else "") if notes else Finding(OK)

    def _restore(self, keys: list[str]) -> tuple[dict[str, str], dict[str, str]]:
        """Put back the originals of these keys.

        Gives the values that stay: those that someone else has set, and those that the kernel holds on to.
        """
        theirs = {}
        stuck = {}
        for key in keys:
            actual = self.read(key)
            original = self.record.original(key)
            if actual is None or actual.split() == original.split():
                continue
            if not any(self.matches(key, actual, value) for value in self.record.written(key)):
                theirs[key] = actual
            elif reason := self._attempt(key, original, {}):
                stuck[key] = f"{actual} ({reason})"
        return theirs, stuck


def reason_for(code: int | None) -> str:
    if code in (_ENOTSUPP, errno.EOPNOTSUPP, errno.ENODEV, errno.ENOENT):
        return _ABSENT
    return f"the kernel refuses: {os.strerror(code or 0)}"
