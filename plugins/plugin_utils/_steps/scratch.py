"""What the steps of one ansible-playbook process hand to each other.

Each task runs in its own fork. Files in Ansible's temporary folder, unlike registered variables or facts, stay out of
the task output and the fact cache, are cheap to read for other hosts, and vanish with the process.
"""

from __future__ import annotations

import json
import shutil
from pathlib import Path
from typing import Any, TypedDict

from .._plan.chain import Link
from .._report.files import file_name, write_text
from .._report.outcome import Outcome, new_outcome


class Run(TypedDict):
    """What belongs to all hosts. The playbook is empty in a user's own play."""

    playbook: str
    ended: bool
    members: list[str]
    # Each folder of reports, with the hosts that use it.
    report_dirs: dict[str, list[str]]
    # The hosts that reboot together, in their order.
    batches: list[list[str]]
    # Each host's place in those, for the rollout that is under way.
    turns: dict[str, int]


class Links(TypedDict):
    """Every guest's entries in the hypervisors' rt_domains, and why some of those could not be read."""

    of_guest: dict[str, list[Link]]
    errors: list[str]


class Measurement(TypedDict, total=False):
    """What one host's measuring steps hand on."""

    # The start of latency.json.
    header: dict[str, Any]
    job: dict[str, Any]
    # By their role: the host, its job and, once known, whether that was found again and how it ended.
    helpers: dict[str, dict[str, Any]]
    plans: dict[str, Any]
    architecture: str
    # The baseline's maxima.
    baseline: dict[str, float]
    began: str
    resumed: bool
    result: dict[str, Any]


class Scratch:
    def __init__(self, folder: str) -> None:
        self._folder = Path(folder) / "quietcore"

    def _get(self, name: str) -> Any:
        path = self._folder / file_name(name)
        return json.loads(path.read_bytes()) if path.exists() else None

    def _put(self, name: str, value: object) -> None:
        write_text(self._folder / file_name(name), json.dumps(value))

    def run(self) -> Run:
        return self._get("run") or Run(playbook="", ended=False, members=[], report_dirs={}, batches=[], turns={})

    def put_run(self, run: Run) -> None:
        self._put("run", run)

    def outcome(self, host: str) -> Outcome:
        return self._get(f"host={host}") or new_outcome()

    def put_outcome(self, host: str, outcome: Outcome) -> None:
        self._put(f"host={host}", outcome)

    def measurement(self, host: str) -> Measurement:
        return self._get(f"measurement={host}") or Measurement()

    def put_measurement(self, host: str, measurement: Measurement) -> None:
        self._put(f"measurement={host}", measurement)

    def links(self) -> Links | None:
        links: Links | None = self._get("links")
        return links

    def put_links(self, links: Links) -> None:
        self._put("links", links)

    def clear(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
