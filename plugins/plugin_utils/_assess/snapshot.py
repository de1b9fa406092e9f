"""What was read of a running machine, in the shape of a Host, so that the kinds of settings can compare with it."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Collection
from fnmatch import fnmatchcase

from ...module_utils._engine.survey.running import Running
from ...module_utils._errors import RtError
from ...module_utils._machine.host import Host
from ...module_utils._settings.model import Setting
from .._plan.model import Inputs
from .model import Checked, Fault, NotChecked

NOT_IN_COPY = "the copy in rt_sysroot does not show {}. Assess the host itself"
# What a knob has to hold, by the end of its path. A capture has an empty file for one that it could not read.
_SHAPES = {
    r"/(cpumask|default_smp_affinity)$": r"[\da-f]+(,[\da-f]+)*",
    r"/pm_qos_resume_latency_us$": r"\d+|n/a",
    r"/(sched_\w+|stat_interval|runtime|latency|run|\w*watchdog|timer_migration|numa_balancing)$": r"-?\d+",
    r"/(scaling_governor|enabled)$": r"[\w\[].*",
}


class UnreadError(RtError):
    """A check needs a file that could not be read. The message says how to get it checked."""


class Snapshot(Host):
    """The files that were read of a machine, with the rest of its readings. Nothing here reaches the machine."""

    def __init__(self, inputs: Inputs, running: Running, looked: Collection[str], unreadable: Collection[str]) -> None:
        """`looked` has the patterns of the files that a capture has looked for, and `unreadable` what it could not."""
        super().__init__()
        self.inputs = inputs
        self.running = running
        self.isolated = frozenset(running["isolated"])
        self.stored = {name: [Setting(**one) for one in part] for name, part in running["stored"].items()}
        self.leaves_interrupts = self.leaves_out("irq", lambda one: one.target == "interrupts")
        self._looked = looked
        self._closed = {*running["closed"], *unreadable}

    def read_bytes(self, path: str, limit: int = -1) -> bytes | None:
        """Return a file's bytes, or None where it is known to be absent. Raise UnreadError where that is unknown."""
        if path in self.running["files"]:
            text = self.running["files"][path]
            if any(re.search(end, path) and not re.fullmatch(shape, text.strip()) for end, shape in _SHAPES.items()):
                raise UnreadError(f"{path} gave {text.strip()!r:.40}. Assess the host itself, as root (-b)")
            return os.fsencode(text)
        if not self._closed.isdisjoint(path.rsplit("/", depth)[0] for depth in range(path.count("/"))):
            raise UnreadError(f"{path} cannot be read. That takes root (-b), and a kernel without lockdown")
        if self.inputs.offline and not any(fnmatchcase(path, pattern) for pattern in self._looked):
            raise UnreadError(NOT_IN_COPY.format(path))
        return None

    def exists(self, path: str) -> bool:
        return self.read_bytes(path) is not None

    def may_run(self, daemon: str) -> bool:
        return self.running["daemons"] is None or daemon in self.running["daemons"]

    def leaves_out(self, concern: str, is_meant: Callable[[Setting], bool]) -> bool:
        """Return whether we have stored a plan for this concern, and its variables have left a setting out of it."""
        return concern in self.stored and not any(map(is_meant, self.stored[concern]))


def checked(name: str, what: str, check: Callable[[], Checked]) -> Checked:
    """Return a check's result, or NotChecked if it needs a file that could not be read."""
    try:
        return check()
    except UnreadError as error:
        return NotChecked(name, what, str(error))


def allowing(fault: Checked, is_chosen: bool) -> Checked:
    """Return a check's result, made mild if it is a fault that the host's stored plan has chosen."""
    if not (is_chosen and isinstance(fault, Fault)):
        return fault
    fix = f"Nothing, if that is meant: the host was tuned to leave it so. Otherwise see {fault.variable} and rt_skip"
    return Fault(fault.id, "low", fault.what, fault.why, fix, fault.variable)
