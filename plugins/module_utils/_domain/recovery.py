"""Starting a guest that we shut down, with an earlier definition if its new one does not start."""

from __future__ import annotations

import html
import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from .._errors import WRONG_SHAPE, RtError
from .document import Document, element, same
from .hypervisor import Hypervisor

# libvirt rewrites these while a domain runs: it turns host-model into the model that it chose.
_CPU_SLOTS = ("cpu@", "cpu/")
# Where the rt_domain module notes that it has shut a guest down.
_NOTE = "metadata/quietcore:stopped"
_NAMESPACE = "urn:quietcore:linux"
# Slot → (what it holds, what it is about to hold).
Changes = Mapping[str, tuple[str, str]]


@dataclass
class Past:
    """What is known of a guest's earlier definitions. None of it holds a password."""

    # Its XML while it last ran.
    live: Document
    # For each slot that we have changed: the values that we stored there, and the value from before tuning.
    values: Mapping[str, Sequence[str]]
    originals: Mapping[str, str]

    def slots_as_it_ran(self) -> dict[str, str]:
        """Return the value that each changed slot had while the guest last ran, in its stored form where known."""
        slots = {}
        for slot, values in self.values.items():
            ran = self.live.get(slot)
            known = [self.originals[slot], *values] if slot in self.originals else values
            if matching := [value for value in known if same(value, ran)]:
                slots[slot] = matching[0]
            elif not slot.startswith(_CPU_SLOTS):
                slots[slot] = ran
            elif slot in self.originals:
                slots[slot] = self.originals[slot]
            else:
                slots["cpu"] = self.live.get("cpu")
        return {slot: value for slot, value in slots.items() if "cpu" not in slots or not slot.startswith(_CPU_SLOTS)}


def start_or_fall_back(
    hypervisor: Hypervisor, name: str, past: Past | None, remember: Callable[[Changes], None] = lambda _changes: None
) -> str:
    """Start a guest, and return what to tell the user if it needed an earlier definition for that.

    Raises libvirt's reason where no definition starts, and then leaves the new one stored.
    `remember` hears of each change to the definition before it is made.
    """
    try:
        hypervisor.start(name)
        return ""
    except RtError as error:
        if past is None:
            raise
        reason = str(error).strip()
    new = hypervisor.stored(name)
    untouched = {slot: new.get(slot) for slot in (*past.values, *past.slots_as_it_ran())}

    def store(slots: Mapping[str, str]) -> bool:
        """Write slots into the guest's stored definition, and return whether any of them changed."""
        stored = hypervisor.stored(name)
        changes = {slot: (stored.get(slot), value) for slot, value in slots.items()}
        if changes := {slot: pair for slot, pair in changes.items() if not same(*pair)}:
            remember(changes)
            hypervisor.edit(name, {slot: value for slot, (_actual, value) in changes.items()})
            stored = hypervisor.stored(name)
            remember({slot: (actual, stored.get(slot)) for slot, (actual, _value) in changes.items()})
        return bool(changes)

    def store_and_start(slots: Mapping[str, str]) -> None:
        if store(slots):
            hypervisor.start(name)

    attempts: dict[str, Callable[[], None]] = {
        "has its previous one back, and runs": lambda: store_and_start(past.slots_as_it_ran()),
        # Someone else's edit can be what fails, and that is not ours to take back.
        "runs as it did before, but only until it next stops: its definition has another change, which stays. "
        f"Correct that with virsh edit {name}": lambda: hypervisor.start_once(name, past.live),
        # The host may no longer have what the previous tuning needs, such as its huge pages.
        "did not start with its previous one either. It runs untuned, as it was found": lambda: store_and_start(
            past.originals
        ),
    }
    for outcome, attempt in attempts.items():
        try:
            attempt()
        except RtError:
            continue
        if hypervisor.is_running(name):
            return f"domain {name} did not start with its new definition, and {outcome}. {reason}"
    with suppress(RtError):
        store(untouched)
    raise RtError(reason)


def restart_unrecorded(hypervisor: Hypervisor, name: str, past: Past, seconds: int) -> None:
    """Restart a guest for the rt_domain module, which keeps no files: the guest's metadata notes the owed start."""
    note = json.dumps({"xml": str(past.live), "values": past.values})
    hypervisor.edit(name, {_NOTE: element("quietcore:stopped", html.escape(note), **{"xmlns:quietcore": _NAMESPACE})})
    if hypervisor.shut_down([name], seconds):
        raise RtError(
            f"domain {name} did not shut down in {seconds} s, and is never forced. "
            "If it does go down, the next run of this task starts it."
        )
    start_if_noted(hypervisor, name, check_mode=False)


def start_if_noted(hypervisor: Hypervisor, name: str, check_mode: bool) -> bool:
    """Start a guest that the rt_domain module has shut down, and remove its note. Return whether it had one."""
    text = hypervisor.stored(name).text(_NOTE)
    if text and not check_mode:
        try:
            note = json.loads(text)
            past = Past(Document(note["xml"]), dict(note["values"]), originals={})
        except (RtError, *WRONG_SHAPE):
            past = None
        fallback = start_or_fall_back(hypervisor, name, past)
        hypervisor.edit(name, {_NOTE: ""})
        if fallback:
            raise RtError(fallback)
    return bool(text)
