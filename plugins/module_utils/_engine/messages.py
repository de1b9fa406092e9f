"""What the controller and the engine say to each other, as JSON."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, TypedDict

from .._machine.devices.network import Interface
from .._machine.facts import Machine
from .._machine.host import RebootCommands
from .._machine.other_writers import OtherWriters
from .._measure.trace.model import Search
from .._settings.loaders.detect import Boot
from .._settings.model import Mode
from .core.plans import Plans
from .core.rows import Row
from .survey.below_kernel import BelowKernel
from .survey.running import Running
from .survey.virtualisation import Virtualisation, WantedParts

RequestName = Literal[
    "survey", "compare", "watch", "assess", "apply", "confirm", "trial", "turn", "metrics", "guests", "measure",
    "experiment", "kubelet",
]  # fmt: skip
TrialStep = Literal["set_deadline", "clear_deadline", "reached", "keep", "offer_again", "mend"]
TurnStep = Literal["line_up", "begin", "end"]
GuestsStep = Literal["list", "stop", "start"]
MeasureStep = Literal["start", "wait", "explain", "read", "clear"]
TrialStage = Literal["", "held", "staged", "running", "returned"]


class ContextFields(TypedDict, total=False):
    """The fields of the engine's Context that the controller sets."""

    mode: Mode
    allow_disruption: bool
    allow_guest_restart: bool
    allow_uboot_env: bool
    replace_tuned: bool
    uri: str
    shutdown_seconds: int
    hold_guests: bool
    attachments: dict[str, str]


class Details(TypedDict, total=False):
    """The fields that only some requests have."""

    # A folder that stands for the machine.
    root: str | None
    step: TrialStep | TurnStep | GuestsStep | MeasureStep
    seconds: int
    concerns: list[str]
    plans: Plans
    # The concerns that `apply` checks and stores, but only compares.
    later: Sequence[str]
    # How long a network change waits to be confirmed.
    undo_seconds: int
    # The hosts before this one in a rollout.
    ahead: list[str]
    # The domains that get a new definition while a reboot has them shut down.
    changing: list[str]
    # The file of metrics, and the names to take out of the other playbooks' files.
    path: str
    text: str
    superseded: dict[str, list[str]]
    # For an assessment: the files to read.
    patterns: list[str]
    # For a watch.
    cpus: list[int]
    housekeeping: list[int]
    # For a measurement: its place on the host, what to start there, and the part of a file to read.
    slot: str
    job: dict[str, Any]
    binaries: dict[str, str]
    header: dict[str, Any]
    cancel: bool
    explain: Search
    name: str
    offset: int


class Request(Details):
    do: RequestName
    describe: WantedParts
    context: ContextFields
    # This run has rebooted the host.
    rebooted: bool
    # The plan is for another machine, which rt_sysroot describes.
    only_in_container: bool


class Description(TypedDict, total=False):
    """All that a plan reads of a machine."""

    machine: Machine
    boot: Boot
    virtualisation: Virtualisation
    interfaces: dict[str, Interface]
    other_writers: OtherWriters
    # How many interrupts can be moved to the housekeeping CPUs.
    movable_interrupts: int
    # The CPUs that its stored plans isolate, or else its running kernel.
    isolated_so_far: list[int]
    # What stands before the machine's paths in a unit file.
    root: str
    # Only for an assessment.
    below_kernel: BelowKernel


class Reply(Description, total=False):
    error: str
    rows: list[Row]
    readings: Running
    # The fingerprint of each concern's stored plan, and the concerns that have originals.
    stored: dict[str, str]
    recorded: list[str]
    machine_kind: str
    libvirt: bool
    # The vault's values that this boot has run with.
    secrets: list[str]
    # We have changed the kubelet's files.
    has_kubelet: bool
    # The guests that this request started, that are running, and that an earlier run has left shut down.
    started: list[str]
    running: list[str]
    left_down: list[str]
    guests_to_restart: bool
    # The kernel threads for which a real-time thread was interrupted.
    relieved: list[str]
    # A rollout has left the host in its turn; the hosts that were ahead of it.
    in_turn: bool
    ahead_before: list[str]
    reboot_commands: RebootCommands
    # The id of this boot, only from a host that is in an experiment.
    experiment_boot: str
    # How a trial boot stands, whether it has a deadline, and whether it was just made the default.
    trial: TrialStage
    trial_timed: bool
    kept: bool
    # A play had set this trial up; why a trial that none watched did not keep itself.
    trial_watched: bool
    trial_fault: str
    # One of the trial's entries names a kernel that was removed.
    trial_lacks_kernel: bool
    # A network change waits to be confirmed; the confirmation came in time.
    unconfirmed: bool
    in_time: bool
    # Random text, which makes the reply too large for a choked link.
    ballast: str
    # The answer of a measurement or a watch, which _measure/ defines.
    measurement: dict[str, Any]
    # A finished measurement that a revert has found.
    leftover: dict[str, Any] | None
