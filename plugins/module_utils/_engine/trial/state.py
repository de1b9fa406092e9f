"""The state of the trial boot, from what has booted and what is stored. Nothing else works it out."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, TypedDict

from ..._errors import RtError
from ..._machine.host import Host
from ..._machine.kernel import argument_matches, boot_id, live_arguments, read_kernel, trial_mark
from ..._settings.boot.argument_rules import fault_of_line, in_plain_order
from ..._settings.boot.boot_arguments import BootArguments
from ..._settings.loaders.base import TRIAL_TIMER, Loader
from ..._settings.loaders.detect import loader_class
from ..._settings.model import Context
from ..core.concerns import BOOT_CONCERNS
from ..core.documents import TRIAL, load_document, save_document
from ..core.items import planned_kinds
from ..core.plans import Plans, load_plans

TIMER_PATH = f"/etc/systemd/system/{TRIAL_TIMER}"
TrialRecord = Mapping[str, Any]
# These loaders let a person edit an entry for one boot. Otherwise they pass its line on with just these additions.
_WITH_AN_EDITOR = ("grub", "bls", "systemd-boot")
_ADDED_BY_LOADERS = ("BOOT_IMAGE=", "initrd=", "vt.handoff=")


class State(Enum):
    NONE = "there is no trial"
    # In the boot that makes the change.
    HELD = "a change is being written, and the known entry is the default"
    STAGED = "the next boot is the trial"
    TIMED = "the next boot is the trial, and a play waits for it"
    # In a later boot.
    WATCHED = "the change has booted, and is left to a play to keep"
    UNWATCHED = "the change has booted, and is left to the keeper"
    RETURNED = "the boot lacks the change, whose trial was abandoned"
    INTERRUPTED = "the boot lacks the change, which was never written whole"


class EntryOnTrial(TypedDict):
    release: str
    # Whether the plan chooses that kernel. If not, any kernel will do.
    is_pinned: bool
    arguments: list[str]
    # The arguments that we set or remove. Firmware adds and rewrites others, so those cannot be compared.
    patterns: list[str]


@dataclass
class EventStep:
    """One event of the trial boot: its details, the state in which it found the trial, and its results."""

    context: Context
    state: State
    # The plans that a run is about to apply.
    plans: Plans = field(default_factory=dict)
    # How long a play waits for the reboot.
    seconds: int = 0
    # Why the keeper does not keep this boot.
    fault: str = ""
    # Set by the boot's actions: the plans that hold in place of the stored ones, and what could not be restored.
    in_force: Plans | None = None
    unrestored: list[str] = field(default_factory=list)

    @property
    def host(self) -> Host:
        return self.context.host


def read_record(host: Host) -> dict[str, Any]:
    """Return the stored record of the trial boot, or an empty one."""
    # The records of older releases can lack all but `known` and the three fields that are checked here.
    types = {"loader": str, "boot_id": str, "armed": bool}
    return load_document(host, TRIAL, remedy="Delete it, and run tune again.", types=types) or {}


def add_to_record(host: Host, **fields: object) -> None:
    save_document(host, TRIAL, document={**read_record(host), **fields}, mode=0o600)


def loader_of(host: Host, record: TrialRecord) -> Loader:
    return loader_class(record["loader"])(host, record.get("options", {}))


def read_wanted(loader: Loader) -> EntryOnTrial | None:
    """Return the loader's own default entry, or None if it cannot be read or does not yet have the stored plan."""
    with suppress(RtError):
        plans = load_plans(loader.host, BOOT_CONCERNS)
        kinds = planned_kinds(Context(loader.host, "audit"), plans)
        lines = [kind for kind in kinds if isinstance(kind, BootArguments)]
        entry = loader.default_entry()
        if entry and not any(
            fault_of_line(entry.arguments, one.setting.value, one.setting.options["remove"]) for one in lines
        ):
            return EntryOnTrial(
                release=entry.release,
                is_pinned=any(kind.setting.kind == "kernel" for kind in kinds) and loader.has_kernel(entry.release),
                arguments=entry.arguments,
                patterns=sorted(pattern for kind in lines for pattern in kind.patterns()),
            )
    return None


def _has_booted(host: Host, release: str, arguments: Sequence[str], patterns: Sequence[str]) -> bool:
    """Return whether the running kernel has the release, if given, and the same arguments that match the patterns."""
    kernel = read_kernel(host)
    live, its = (
        in_plain_order([one for one in line if argument_matches(one, patterns)])
        for line in (kernel["cmdline"], arguments)
    )
    return release in ("", kernel["release"]) and live == its


def _differing_arguments(host: Host, wanted: EntryOnTrial) -> list[str]:
    """Return the arguments that only one of the running line and the wanted entry has."""
    differing = set(live_arguments(host)).symmetric_difference(wanted["arguments"])
    return sorted(one for one in differing if not one.startswith(_ADDED_BY_LOADERS))


def edits_at_the_menu(host: Host) -> list[str]:
    """Return the arguments that someone has added to the loader's ordinary entry, or taken from it, for this boot."""
    record = read_record(host)
    is_comparable = record["loader"] in _WITH_AN_EDITOR and record.get("wanted") and not trial_mark(host)
    return _differing_arguments(host, record["wanted"]) if is_comparable else []


def _runs_the_change(host: Host, record: TrialRecord) -> bool:
    """Return whether this boot has the kernel and arguments on trial, by whichever entry it was started."""
    # The mark decides only where the kernel and our arguments do not tell the wanted boot from the known one: the
    # loader's ordinary entry has the change without the mark, and kexec passes the mark on without the change.
    loader = loader_of(host, record)
    if (wanted := record.get("wanted") or read_wanted(loader)) is None:
        return bool(trial_mark(host))
    known = loader.read_entry(record["known"])
    is_known = _has_booted(host, known.release, known.arguments, wanted["patterns"])
    release = wanted["release"] if wanted["is_pinned"] else ""
    is_wanted = _has_booted(host, release, wanted["arguments"], wanted["patterns"])
    if is_wanted and is_known:
        # Before the first write to the loader, its default is still the known entry. Later the two can differ by
        # somebody else's edit, which may be just what has made the trial fail.
        is_exact = wanted["release"] in ("", read_kernel(host)["release"]) and not _differing_arguments(host, wanted)
        return bool(record["armed"] and (trial_mark(host) or is_exact))
    return is_wanted or (bool(trial_mark(host)) and not is_known)


def read_state(host: Host) -> State:
    """Return the state of the trial boot, from its stored record and the running kernel."""
    if not (record := read_record(host)):
        return State.NONE
    if record["boot_id"] == boot_id(host):
        if not record["armed"]:
            return State.HELD
        return State.TIMED if record.get("watched", host.exists(TIMER_PATH)) else State.STAGED
    if _runs_the_change(host, record):
        is_watched = trial_mark(host) == "watched" and record.get("watched", True)
        return State.WATCHED if is_watched else State.UNWATCHED
    return State.RETURNED if record["armed"] else State.INTERRUPTED
