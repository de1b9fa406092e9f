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
    """A setting's keys as they were read, sorted by what must be done with them."""

    # Key → the value that it holds.
    found: dict[str, str]
    # Key → the value that it holds, for the keys that are wrong and worth writing.
    wrong: dict[str, str]
    # Key → the reason against writing it, for the other wrong keys.
    refused: dict[str, str]


def summarise(items: Iterable[str], limit: int = 6) -> str:
    """Join the first `limit` items with commas, and say how many more there are."""
    listed = list(items)
    return ", ".join(listed[:limit]) + (f" and {len(listed) - limit} more" if len(listed) > limit else "")


class Values(Kind):
    """Read, write and revert keys, each with a value. With `disruptive`, a change waits for consent or a boot."""

    at_boot = True
    kernel_wide = True
    # Why a setting that the inventory asks for has no key that can be set, and what to do about it.
    lack = "this machine has no such knob, or its kernel cannot set it. Check the name, and that its driver is loaded"
    # The keys that a knob of the user's has taken over.
    overridden: frozenset[str] = frozenset()
    # What the last comparison found. Every `apply` comes straight after a comparison.
    _surveyed = Survey({}, {}, {})
    # What `apply` has just read back. In a boot, where nothing else runs yet, the next comparison reuses it.
    _read_back: Mapping[str, str] = {}

    def wanted(self) -> dict[str, str]:
        """Return the value that each of the setting's keys should have."""
        raise NotImplementedError

    def knob_files(self) -> dict[str, str]:
        """Return the file under /sys of each key that has a file."""
        return {}

    def _still_wanted(self) -> dict[str, str]:
        """Return the wanted values, without the keys that the user's own rt_sysfs has taken over."""
        return {key: value for key, value in self.wanted().items() if key not in self.overridden}

    def read(self, key: str) -> str | None:
        """Return a key's present value, or None where the key does not exist. By default a key is a file's path."""
        return self.host.value(key)

    def write(self, key: str, value: str) -> None:
        """Set a key to a value. Raises OSError where the kernel refuses."""
        self.host.set_value(key, value)

    def matches(self, key: str, actual: str, wanted: str) -> bool:
        """Return whether a key's present value is as good as the wanted value."""
        return actual == wanted

    def describe(self, values: dict[str, str]) -> str:
        """Return keys' values as text for a report: the value that all share, or a list of key=value."""
        distinct = {" ".join(value.split()) for value in values.values()}
        return distinct.pop() if len(distinct) == 1 else summarise(f"{key}={value}" for key, value in values.items())

    def refusal(self, key: str, wanted: str) -> str | None:
        """Return why a key with a wrong value must not be written again, or None if it may be."""
        at_boot, keys = self.context.set_at_boot.get(self.setting.id, (None, frozenset()))
        if at_boot == self.setting.value and key in keys:
            return CHANGED_SINCE_BOOT
        return self.context.refusal(self.setting, key, wanted)

    def survey(self) -> Survey:
        """Read every wanted key, and return which are found, which are wrong, and which cannot be written."""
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
        """Return the keys that had their wanted values at the last comparison."""
        found, wrong, refused = self._surveyed
        return [key for key in found if key not in wrong and key not in refused]

    def compare(self) -> Finding:
        found, wrong, refused = self.survey()
        wanted = str(self.setting.value)
        if wrong and self.must_wait():
            note = "set at the next boot, or now with rt_allow_disruption"
            return Finding(PENDING, wanted, self.describe(wrong), note=note, needs="reboot")
        if wrong:
            return Finding(DRIFT, wanted, self.describe(wrong))
        if dropped := self._dropped_keys():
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
        """Return whether the change is disruptive, and so has to wait for consent or for the next boot."""
        was_live = any(self.record.written(key)[-1] == self.setting.value for key in self.record.keys)
        return bool(self.setting.options.get("disruptive")) and not self.context.may_disrupt(was_live)

    def _dropped_keys(self) -> list[str]:
        """Return the keys that we once set and no longer want, which get their originals back."""
        wanted = self._still_wanted()
        return [
            key
            for key in self.record.keys
            if key not in wanted and not self.is_for_protected_cpu(key) and self.read(key) is not None
        ]

    def is_for_protected_cpu(self, key: str) -> bool:
        """Return whether a key has the number of a CPU that is still protected, and so must keep its tuning."""
        cpu = re.search(r"/(?:cpu)?(\d+)(?:/|$)", key) if "cpus" in self.setting.options else None
        return cpu is not None and int(cpu[1]) in self.context.still_protected

    def apply(self) -> None:
        """Write each wrong key, record its original or the kernel's refusal, and put back the dropped keys."""
        self._restore(dropped := self._dropped_keys())
        self.record.forget(dropped)
        wanted = self.wanted()
        wrong = self._surveyed.wrong
        first_time = wrong.keys() - self.record.keys.keys()
        untouched = []
        self.record.remember({key: (actual, wanted[key]) for key, actual in wrong.items()})
        read_back: dict[str, str] = {}
        for key, actual in wrong.items():
            if reason := self._write_and_verify(key, wanted[key], read_back):
                self.context.note_refusal(self.setting, key, wanted[key], reason)
                if self.read(key) == actual:
                    untouched.append(key)
        self.was_turned_down = bool(wrong) and len(untouched) == len(wrong) and not dropped
        # What the kernel would not let us change has nothing to be put back.
        self.record.forget([key for key in untouched if key in first_time])
        self._read_back = read_back if self.context.mode == "boot" else {}

    def _write_and_verify(self, key: str, value: str, read_back: dict[str, str]) -> str | None:
        """Write one key and read it into `read_back`. Return why it does not hold the value, or None if it does."""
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
        """Put back these keys' originals. Return the values that stay: set by someone else, and kept by the kernel."""
        theirs = {}
        stuck = {}
        for key in keys:
            actual = self.read(key)
            original = self.record.original(key)
            if actual is None or actual.split() == original.split():
                continue
            if not any(self.matches(key, actual, value) for value in self.record.written(key)):
                theirs[key] = actual
            elif reason := self._write_and_verify(key, original, {}):
                stuck[key] = f"{actual} ({reason})"
        return theirs, stuck


def reason_for(code: int | None) -> str:
    """Return the words that explain a failed read or write of a kernel knob, from its errno."""
    if code in (_ENOTSUPP, errno.EOPNOTSUPP, errno.ENODEV, errno.ENOENT):
        return _ABSENT
    return f"the kernel refuses: {os.strerror(code or 0)}"
