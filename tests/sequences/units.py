"""Runs the engine's commands as systemd would, from the unit files that a fake machine has."""

import io
import re
import sys
import time
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from unittest import mock

from ansible_collections.quietcore.linux.plugins.module_utils._engine import program


class StillWaiting(BaseException):
    """A unit has begun to wait, and the next step comes before it has finished."""


@contextmanager
def quick_clock(is_patient=True):
    """Replace the clock with one that only pauses advance."""
    pauses = []

    def sleep(seconds):
        if not is_patient:
            raise StillWaiting
        pauses.append(seconds)

    with mock.patch.multiple(time, sleep=sleep, monotonic=lambda: sum(pauses)), suppress(StillWaiting):
        yield


def can_start(machine, unit):
    """Return whether a unit is installed, and the paths that it depends on exist."""
    if f"etc/systemd/system/{unit}" not in machine:
        return False
    paths = re.findall(r"(?m)^ConditionPathExists=(.*)", machine[f"etc/systemd/system/{unit}"])
    return all(path.removeprefix(f"{machine.root}/") in machine for path in paths)


def run(machine, unit, key="ExecStart", is_patient=True):
    """Run a unit's command in this process. A unit that fails stops no boot, so its exit status is dropped."""
    for command in re.findall(rf"(?m)^{key}=.*engine\.pyz (.*)", machine[f"etc/systemd/system/{unit}"]):
        assert f"--root {machine.root}" in command, "a test reached the real machine"
        journal = io.StringIO()
        with (
            mock.patch.object(sys, "argv", ["engine.pyz", *command.split()]),
            quick_clock(is_patient),
            redirect_stdout(journal),
            redirect_stderr(journal),
            suppress(SystemExit),
        ):
            program.main()
