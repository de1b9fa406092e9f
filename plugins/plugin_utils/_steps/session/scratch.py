"""What the steps of one ansible-playbook process hand to each other.

Each task runs in its own fork. Files in Ansible's temporary folder, unlike registered variables or facts, stay out of
the task output and the fact cache, are cheap to read for other hosts, and vanish with the process.

The records hold variables and plans, and so values from a vault. They are encrypted with a key that is only in memory.
"""

from __future__ import annotations

import hashlib
import multiprocessing
import os
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypedDict

from ....module_utils._sealing import seal, unseal
from ..._plan.resolve.chain import DomainEntry
from ..._report.files import file_name, write_text, writing_in
from ..._report.outcome import Outcome, new_outcome
from ..._verify.gate import Baseline


class RunState(TypedDict):
    """The state that all hosts of a run share. The playbook is empty in a user's own play."""

    playbook: str
    ended: bool
    members: list[str]
    # Each folder of reports, with the hosts that use it.
    report_dirs: dict[str, list[str]]
    # The hosts that reboot together, in their order.
    batches: list[list[str]]
    # Each host's place in those, for the rollout that is under way.
    turns: dict[str, int]


class DomainEntries(TypedDict):
    """Every guest's entries in the hypervisors' rt_domains, and why some of those could not be read."""

    of_guest: dict[str, list[DomainEntry]]
    errors: list[str]


class Holdings(TypedDict):
    """The domains that a hypervisor had at some time."""

    domains: list[str]
    # Those among them that are in its stored plan.
    tuned: list[str]
    # The managed entries of its rt_domains, each with its guest's name in the inventory.
    listed: dict[str, str]
    time: str


class Measurement(TypedDict, total=False):
    """What one host's measuring steps hand to each other."""

    # The start of latency.json.
    header: dict[str, Any]
    job: dict[str, Any]
    # By their role: the host, its job and, once known, whether that was found again and how it ended.
    helpers: dict[str, dict[str, Any]]
    plans: dict[str, Any]
    architecture: str
    baseline: Baseline
    # What the report should say of how it was planned.
    notes: list[str]
    began: str
    resumed: bool
    result: dict[str, Any]


class RoleRun(TypedDict):
    """The variables that one role had in a user's own play, with its parameters."""

    concerns: list[str]
    options: dict[str, Any]
    secrets: dict[str, list[str]]


class Scratch:
    """The encrypted records in Ansible's temporary folder, through which steps hand state to later steps."""

    def __init__(self, folder: str) -> None:
        self._folder = Path(folder) / "quietcore"
        # Python draws this at random for ansible-playbook's own process, and Ansible's workers inherit it.
        self._key = multiprocessing.current_process().authkey.hex()

    def _get(self, name: str) -> Any:
        """Read and decrypt the record with this name. Return None if there is none."""
        path = self._folder / file_name(name)
        return unseal(path.read_text(), self._key) if path.exists() else None

    def _put(self, name: str, value: object) -> None:
        """Encrypt a value, and store it as the record with this name."""
        write_text(self._folder / file_name(name), seal(value, self._key))

    def run(self) -> RunState:
        """Return the stored state that all hosts of the run share, or an empty one."""
        return self._get("run") or RunState(playbook="", ended=False, members=[], report_dirs={}, batches=[], turns={})

    def put_run(self, run: RunState) -> None:
        """Store the state that all hosts of the run share."""
        self._put("run", run)

    def outcome(self, host: str) -> Outcome:
        """Return a host's stored outcome, or a new one."""
        return self._get(f"host={host}") or new_outcome()

    def put_outcome(self, host: str, outcome: Outcome) -> None:
        self._put(f"host={host}", outcome)

    def measurement(self, host: str) -> Measurement:
        """Return what the measuring steps have stored for a host. Empty if they have stored nothing."""
        return self._get(f"measurement={host}") or Measurement()

    def put_measurement(self, host: str, measurement: Measurement) -> None:
        self._put(f"measurement={host}", measurement)

    def domain_entries(self) -> DomainEntries | None:
        """Return the stored entries of all hypervisors' rt_domains, or None if no step has read them yet."""
        entries: DomainEntries | None = self._get("entries")
        return entries

    def put_domain_entries(self, entries: DomainEntries) -> None:
        self._put("entries", entries)

    def holdings(self, host: str) -> Holdings | None:
        """Return the domains that this run has found on a hypervisor, or None if it has not read that host."""
        holdings: Holdings | None = self._get(f"holdings={host}")
        return holdings

    def put_holdings(self, host: str, holdings: Holdings) -> None:
        """Store which domains this run has found on a hypervisor."""
        self._put(f"holdings={host}", holdings)

    def role_runs(self, host: str) -> list[RoleRun]:
        """Return the variables of each role that has tuned a host in this run, the oldest first."""
        return self._get(f"roles={host}") or []

    def put_role_runs(self, host: str, runs: list[RoleRun]) -> None:
        """Store the variables of each role that has tuned a host in this run."""
        self._put(f"roles={host}", runs)

    def lacks_engine(self, host: str) -> bool:
        """Return whether an earlier request found that the host has no copy of our engine."""
        return bool(self._get(f"lacks engine={host}"))

    def put_lacks_engine(self, host: str, lacks: bool) -> None:
        """Store whether the host has no copy of our engine."""
        self._put(f"lacks engine={host}", lacks)

    def first_to_say(self, text: str, host: str) -> str:
        """Return the first host that came with this text in the run. Forks race, and only one can make the link."""
        path = self._folder / f"said={hashlib.sha256(os.fsencode(text)).hexdigest()}"
        with writing_in(self._folder), suppress(FileExistsError):
            path.symlink_to(host)
        return os.readlink(path)

    def unpacked(self, archive: Path, unpack: Callable[[Path, Path], None]) -> Path:
        """Unpack an archive once in a run, and return its folder. Forks race, and all get the first one's folder."""
        known = archive.stat()
        folder = self._folder / f"dump={known.st_dev}-{known.st_ino}-{known.st_mtime_ns}"
        if not folder.exists():
            with writing_in(self._folder):
                draft = Path(tempfile.mkdtemp(dir=self._folder))
                unpack(archive, draft)
            with suppress(OSError):
                draft.rename(folder)
        return folder

    def clear(self) -> None:
        """Delete all records of the run."""
        shutil.rmtree(self._folder, ignore_errors=True)
