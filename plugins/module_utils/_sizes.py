"""How large an input may be. docs/tuning.md lists these limits."""

from __future__ import annotations

from collections.abc import Mapping

from ._errors import RtError

DEEPEST = 32
MOST_VALUES = 50_000
LONGEST_TEXT = 2**20
MOST_TEXT = 16 * 2**20


def require_bounded(value: object) -> None:
    """Refuse a value beyond our size limits, at the first that is passed, so that huge YAML aliases cost no time."""
    waiting = [(value, 0)]
    values = 0
    characters = 0
    while waiting:
        item, depth = waiting.pop()
        if isinstance(item, (str, bytes)):
            characters += len(item)
            if len(item) > LONGEST_TEXT or characters > MOST_TEXT:
                raise RtError(
                    f"it is too long. The limit is {LONGEST_TEXT >> 20} MiB for one text, and {MOST_TEXT >> 20} MiB "
                    "for all of them."
                )
        elif isinstance(item, (Mapping, list, tuple, set, range)):
            values += len(item)
            if depth >= DEEPEST:
                raise RtError(f"it is nested too deeply. The limit is {DEEPEST} levels.")
            if values > MOST_VALUES:
                raise RtError(f"it has too many entries. The limit is {MOST_VALUES}, counted over all levels.")
            parts = [*item, *item.values()] if isinstance(item, Mapping) else item
            waiting.extend((part, depth + 1) for part in parts)
