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
from typing import Any, Generic, Optional, TypedDict, TypeVar, cast

from ....module_utils._measure.trace.model import Search
from ....module_utils._sealing import seal, unseal
from ..._plan.resolve.chain import DomainEntry
from ..._report.files import file_name, write_text, writing_in
from ..._report.outcome import new_outcome
from ..._verify.exits import HypervisorView
from ..._verify.gate import Baseline

ALL_HOSTS = ""
_Value = TypeVar("_Value")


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


class Target(TypedDict):
    """The hosts that rt_target, or a playbook's default for it, has chosen in place of our groups."""

    is_given: bool
    pattern: str
    # Why the pattern cannot be used.
    problem: str
    hosts: list[str]
    # The inventory's hosts that count as rt_hypervisors and as rt_guests. Empty until the run has begun.
    groups: dict[str, list[str]]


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
    # With the key "explanation", once a search for the cause has ended.
    result: dict[str, Any]
    # The second, traced run that a failed gate calls for, and whether the host was lost during it.
    search: Search
    lost_in_search: bool
    # For a guest whose hypervisor is in the inventory: the job that watches its vCPUs, and what that has seen.
    watch: dict[str, Any]
    hypervisor: HypervisorView


class RoleRun(TypedDict):
    """The variables that one role had in a user's own play, with its parameters."""

    concerns: list[str]
    options: dict[str, Any]
    secrets: dict[str, list[str]]


class Design(TypedDict):
    """What the checks before an experiment have found, on the host that has rt_compare."""

    candidates: dict[str, dict[str, Any]]
    metric: str
    # The guests that are measured in the host's place.
    guests: list[str]
    # For the baseline and each candidate, a fingerprint of the settings that only a boot changes.
    boots: dict[str, str]
    # The host has booted with the baseline's.
    is_booted: bool
    changes_domains: bool
    has_running_guests: bool


class Participant(TypedDict, total=False):
    """A host's part in its own experiment, or in its hypervisor's. Empty if it has none."""

    # The host that has rt_compare.
    owner: str
    folder: str
    # The length of each measurement in a run.
    seconds: list[int]
    # A fingerprint of how the inventory tunes and measures it.
    setup: str


class Experiment(TypedDict):
    """An experiment that has begun, as comparison.json tells of it. Secrets are masked."""

    # A fingerprint of all that must stay the same for an interrupted experiment to go on.
    setup: str
    seed: int
    rounds: int
    metric: str
    candidates: dict[str, dict[str, Any]]
    failures: dict[str, str]
    # The finished runs of each measured host.
    runs: dict[str, list[dict[str, Any]]]
    # Why no further run is made.
    stopped: str


class ExperimentRun(TypedDict):
    """The run of an experiment that a host is in."""

    round: int
    name: str
    # These take the place of the host's own.
    variables: dict[str, Any]
    metric: str
    # The boots in which this run must not be measured, and the boot that it has.
    used_boots: list[str]
    boot_id: str
    figures: dict[str, float]


class SealedMap(Generic[_Value]):
    """A mapping from names to values, each in an encrypted file. A name without a file gives a new default."""

    def __init__(self, folder: Path, kind: str, default: Callable[[], _Value]) -> None:
        self._folder, self._kind, self._default = folder, kind, default
        # Python draws this at random for ansible-playbook's own process, and Ansible's workers inherit it.
        self._key = multiprocessing.current_process().authkey.hex()

    def __getitem__(self, name: str) -> _Value:
        path = self._folder / file_name(f"{self._kind}={name}")
        return cast("_Value", unseal(path.read_text(), self._key)) if path.exists() else self._default()

    def __setitem__(self, name: str, value: _Value) -> None:
        write_text(self._folder / file_name(f"{self._kind}={name}"), seal(value, self._key))


class Scratch:
    """The encrypted records in Ansible's temporary folder, through which steps hand state to later steps."""

    def __init__(self, folder: str) -> None:
        self._folder = Path(folder) / "quietcore"
        # These four have one record each, under the name ALL_HOSTS. The others have a record for each host.
        self.run = SealedMap(
            self._folder,
            "run",
            lambda: RunState(playbook="", ended=False, members=[], report_dirs={}, batches=[], turns={}),
        )
        self.domain_entries = SealedMap[Optional[DomainEntries]](self._folder, "entries", lambda: None)
        self.target = SealedMap[Optional[Target]](self._folder, "target", lambda: None)
        self.has_experiment = SealedMap(self._folder, "has experiment", bool)
        self.outcomes = SealedMap(self._folder, "host", new_outcome)
        self.measurements = SealedMap[Measurement](self._folder, "measurement", Measurement)
        self.holdings = SealedMap[Optional[Holdings]](self._folder, "holdings", lambda: None)
        # The roles that have tuned the host in this run, the oldest first.
        self.role_runs = SealedMap[list[RoleRun]](self._folder, "roles", list)
        # The vault's values that the host has named, which its variables may no longer have.
        self.host_secrets = SealedMap[list[str]](self._folder, "secrets", list)
        self.lacks_engine = SealedMap(self._folder, "lacks engine", bool)
        self.designs = SealedMap[Optional[Design]](self._folder, "design", lambda: None)
        self.participants = SealedMap[Participant](self._folder, "participant", Participant)
        self.experiments = SealedMap[Optional[Experiment]](self._folder, "experiment", lambda: None)
        self.experiment_runs = SealedMap[Optional[ExperimentRun]](self._folder, "experiment run", lambda: None)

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
        shutil.rmtree(self._folder, ignore_errors=True)
