from __future__ import annotations

from collections.abc import Iterable

from ..._domain.document import Document, same
from ..._domain.tuning import Tuning, differences, wanted_slots
from ..model import Record
from ..values import summarise
from .domain_functions import GuestFunctions

# Slot → its present XML, and the XML that it should have.
SlotChanges = dict[str, tuple[str, str]]


def slot_names(slots: Iterable[str]) -> str:
    """List slots of a domain's XML for a message, each by the last part of its path."""
    return summarise(dict.fromkeys(slot.rpartition("/")[2].rstrip("@") for slot in slots))


class DomainSlots:
    """Compare a domain's XML with a tuning, and with the record of the slots that we have set before."""

    def __init__(self, record: Record, functions: GuestFunctions) -> None:
        self.record = record
        self.functions = functions

    def _recorded(self) -> list[str]:
        """Return the slots that we have set. The record's keys in brackets are no slots."""
        return [key for key in self.record.keys if not key.startswith("(")]

    def dropped(self, document: Document, tuning: Tuning) -> list[str]:
        """Return the slots that we once set and the tuning no longer has. A VF that is away for now keeps its slot."""
        wanted = wanted_slots(document, tuning)
        keeps_nics = bool(tuning) and bool(self.functions.awaited())
        return [slot for slot in self._recorded() if slot not in wanted and not (keeps_nics and "host_device=" in slot)]

    def not_original(self, document: Document) -> list[str]:
        """Return the slots that we have set, and that do not hold their original XML."""
        return [slot for slot in self._recorded() if not same(document.get(slot), self.record.original(slot))]

    def changes(self, document: Document, tuning: Tuning) -> SlotChanges:
        """Return the edits that give the XML this tuning, and put back the slots that the tuning has dropped."""
        nics = [self.functions.with_present_mac(document, nic) for nic in tuning.get("nics", ())]
        changes = differences(document, {**tuning, "nics": nics})
        for slot in self.dropped(document, tuning):
            actual = document.get(slot)
            original = self.record.original(slot)
            if not same(actual, original) and any(same(actual, value) for value in self.record.written(slot)):
                changes[slot] = (actual, original)
        return changes
