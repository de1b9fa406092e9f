"""The shared behaviour of settings that are a set of keys, each with a value to read and write."""

from __future__ import annotations

import errno
import os
from collections.abc import Iterable

from .model import BLOCKED, DRIFT, KEPT, OK, PENDING, UNSUPPORTED, Finding, Kind

# The kernel's internal ENOTSUPP, which leaks out of some knobs and has no name in libc.
_ENOTSUPP = 524
_ABSENT = "not applicable on this machine"
UNREADABLE = "unreadable"


def summarise(items: Iterable[str], limit: int = 6) -> str:
    listed = list(items)
    return ", ".join(listed[:limit]) + (f" and {len(listed) - limit} more" if len(listed) > limit else "")


class Values(Kind):
    """Options: `required` makes a refusal a conflict; `disruptive` waits for consent or the next boot."""

    at_boot = True
    kernel_wide = True

    def wanted(self) -> dict[str, str]:
        raise NotImplementedError

    def read(self, key: str) -> str | None:
        """None where the key does not exist."""
        raise NotImplementedError

    def write(self, key: str, value: str) -> None:
        raise NotImplementedError

    def matches(self, key: str, actual: str, wanted: str) -> bool:
        return actual == wanted

    def describe(self, values: dict[str, str]) -> str:
        distinct = set(values.values())
        return distinct.pop() if len(distinct) == 1 else summarise(f"{key}={value}" for key, value in values.items())

    def refusal(self, key: str, wanted: str) -> str | None:
        value, reason = self.context.refusals.get(self.setting.id, {}).get(key, (None, None))
        return reason if value == wanted else None

    def survey(self) -> tuple[dict[str, str], dict[str, str], dict[str, str]]:
        """The values found, those among them that are worth writing, and the reasons against the other wrong ones."""
        found, wrong, refused = {}, {}, {}
        for key, wanted in self.wanted().items():
            try:
                actual = self.read(key)
            except OSError as error:
                found[key], refused[key] = UNREADABLE, _reason(error)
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
        return found, wrong, refused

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
        if not found or (refused and set(refused.values()) == {_ABSENT}):
            return Finding(UNSUPPORTED, wanted, note=_ABSENT)
        if refused:
            running = self.describe({key: found[key] for key in refused})
            return Finding(
                BLOCKED,
                wanted,
                running,
                note=summarise(sorted(set(refused.values()))),
                conflict=bool(self.setting.options.get("required")),
            )
        return Finding(OK, wanted, self.describe(found))

    def must_wait(self) -> bool:
        was_live = any(self.record.written(key)[-1] == self.setting.value for key in self.record.keys)
        return bool(self.setting.options.get("disruptive")) and not self.context.may_disrupt(was_live)

    def _dropped(self) -> list[str]:
        wanted = self.wanted()
        return [key for key in self.record.keys if key not in wanted and self.read(key) is not None]

    def apply(self) -> None:
        self._restore(self._dropped())
        wanted, wrong = self.wanted(), self.survey()[1]
        first_time, untouched = wrong.keys() - self.record.keys.keys(), []
        self.record.remember({key: (actual, wanted[key]) for key, actual in wrong.items()})
        for key, actual in wrong.items():
            if reason := self._attempt(key, wanted[key]):
                self.context.refusals.setdefault(self.setting.id, {})[key] = [wanted[key], reason]
                if key in first_time and self.read(key) == actual:
                    untouched.append(key)
        # What the kernel would not let us change has nothing to be put back.
        self.record.forget(untouched)

    def _attempt(self, key: str, value: str) -> str | None:
        try:
            self.write(key, value)
        except OSError as error:
            return _reason(error)
        actual = self.read(key)
        return None if actual is None or self.matches(key, actual, value) else f"the kernel kept {actual}"

    def revert(self) -> Finding:
        theirs, stuck = self._restore(list(self.record.keys))
        notes = [f"someone else has since changed it to {self.describe(theirs)}"] if theirs else []
        notes += [f"it cannot be put back from {self.describe(stuck)} before the next boot"] if stuck else []
        return Finding(KEPT, note="; ".join(notes), needs="" if theirs else "reboot") if notes else Finding(OK)

    def _restore(self, keys: list[str]) -> tuple[dict[str, str], dict[str, str]]:
        """Gives the values that stay: those that someone else has set, and those that the kernel holds on to."""
        theirs, stuck = {}, {}
        for key in keys:
            actual, original = self.read(key), self.record.original(key)
            if actual in (None, original):
                continue
            if not any(self.matches(key, str(actual), value) for value in self.record.written(key)):
                theirs[key] = str(actual)
            elif reason := self._attempt(key, original):
                stuck[key] = f"{actual} ({reason})"
        self.record.forget(keys)
        return theirs, stuck


def _reason(error: OSError) -> str:
    if error.errno in (_ENOTSUPP, errno.EOPNOTSUPP, errno.ENODEV, errno.ENOENT):
        return _ABSENT
    return f"the kernel refuses: {os.strerror(error.errno or 0)}"
