"""The folder through which a detached job and the controller's requests talk."""

from __future__ import annotations

import json
from collections.abc import Mapping
from itertools import count, takewhile
from typing import Any

from .._errors import WRONG_SHAPE, RtError
from .._machine.folders import ORIGINALS
from .._machine.host import Host
from .._machine.locking import try_lock

JOBS = f"{ORIGINALS}/measurement"
# How long a tool may overrun its time.
GRACE_SECONDS = 120


class Folder:
    """The files of one job: the host's own measurement or, on a hypervisor, a load for a guest."""

    def __init__(self, host: Host, slot: str) -> None:
        self.host = host
        self.slot = slot
        self.path = f"{JOBS}/{slot}"
        self.program = f"{self.path}/engine.pyz"
        self.log = f"{self.path}/runner.log"
        # The runner holds a lock on this and writes its process id there, so a crash or a reboot shows.
        self.alive = f"{self.path}/alive"

    def load(self, name: str) -> dict[str, Any]:
        """Read the job's file <name>.json. Empty if it does not exist."""
        try:
            return dict(json.loads(self.host.read(f"{self.path}/{name}.json") or "{}"))
        except WRONG_SHAPE as error:
            raise RtError(f"{self.path}/{name}.json is damaged. Delete that folder, and measure again.") from error

    def finished_runs(self) -> list[dict[str, Any]]:
        """Return the job's ended runs. Each is saved as it ends, to survive a reboot or a kill in a later run."""
        return list(takewhile(bool, (self.load(f"run-{index}") for index in count())))

    def save(self, name: str, document: Mapping[str, Any]) -> None:
        self.host.replace(f"{self.path}/{name}.json", json.dumps(document), 0o600)

    def is_running(self) -> bool:
        if not self.host.exists(self.alive):
            return False
        with open(self.host.path(self.alive), "rb") as file:
            return not try_lock(file.fileno())

    def remove(self) -> None:
        """Delete the job's folder, and its parent folders if they are then empty."""
        # The job's unit may still be ending, and systemd creates the log again if it finds the folder.
        aside = f"{self.path}.ended"
        self.host.remove_tree(aside)
        self.host.rename(self.path, aside)
        self.host.remove_tree(aside)
        self.host.remove_if_empty(JOBS)
        self.host.remove_if_empty(ORIGINALS)
