"""Edit a kernel command line, and keep every other byte of it as it is."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Sequence

from ..._machine.kernel import WORD, argument_key, argument_matches, join_arguments, split_arguments


def _rewrite(line: str, unwanted: Callable[[str], bool], more: str) -> str:
    """Return a kernel command line without the unwanted arguments, and with the text `more` appended."""
    # What follows a lone "--" is for init.
    end = next((word.start() for word in re.finditer(WORD, line) if word[0] == "--"), len(line))
    body = line[:end].strip()
    start = line.index(body)
    kept = re.sub(rf"\s*({WORD})", lambda word: "" if unwanted(word[1].replace('"', "")) else word[0], body).lstrip()
    rest = line[start + len(body) :]
    return line[:start] + " ".join(filter(None, (kept, more))) + (f" {rest}" if rest.startswith("--") else rest)


def edit(line: str, add: Sequence[str], remove: Sequence[str] = ()) -> str:
    """Return a kernel command line without the arguments that match `remove`, and with `add` appended."""
    return _rewrite(line, lambda argument: argument_matches(argument, remove), join_arguments(add))


def extend(line: str, words: str) -> str:
    """Append text to the kernel's arguments in a command line, before any " -- "."""
    return _rewrite(line, lambda _argument: False, words)


def _added_arguments(before: str, after: str) -> list[str]:
    return list((Counter(split_arguments(after)) - Counter(split_arguments(before))).elements())


def holds_edit(line: str, before: str, after: str) -> bool:
    """Whether `line` has all the arguments that an edit from `before` to `after` added, and it added some."""
    ours = Counter(_added_arguments(before, after))
    return bool(ours) and not ours - Counter(split_arguments(line))


def likeliest_edit(line: str, edits: Sequence[tuple[str, str]]) -> tuple[str, str]:
    """Return the edit (before, after) that added most of a line's arguments, and of those the one that ends nearest."""
    present = set(split_arguments(line))
    return max(
        edits,
        key=lambda one: (len(present & set(_added_arguments(*one))), -len(present ^ set(split_arguments(one[1])))),
    )


def unedit(line: str, before: str, after: str) -> str:
    """Take the edit from `before` to `after` out of a line that someone else has changed since."""
    ours = Counter(_added_arguments(before, after))
    left = Counter(split_arguments(line))

    def unwanted(argument: str) -> bool:
        # Ours were added last.
        left[argument] -= 1
        return left[argument] < ours[argument]

    line = _rewrite(line, unwanted, "")
    keys = set(map(argument_key, split_arguments(line)))
    return edit(line, [one for one in _added_arguments(after, before) if argument_key(one) not in keys])
