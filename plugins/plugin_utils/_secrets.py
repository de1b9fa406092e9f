"""Keeping values that come from a vault out of what is printed and reported."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

HIDDEN = "********"
# Anything shorter turns up by chance, so it is hidden only in a message about its own variable.
_SHORTEST = 4
# The keys of a report by which it is found again.
_NAMES = ("label", "tool", "scenario", "began", "files")
# Variable → the decrypted texts in it.
Secrets = Mapping[str, list[str]]


def hide(text: str, secrets: Secrets) -> str:
    """Mask the secrets in a text. Whole values, and the words of one that is a list of boot arguments or the like."""
    pieces = {piece for values in secrets.values() for value in values for piece in (value.strip(), *value.split())}
    for piece in sorted(pieces, key=len, reverse=True):
        if len(piece) >= _SHORTEST:
            text = re.sub(rf"(?<!\w){re.escape(piece)}(?!\w)", HIDDEN, text)
    return text


def hide_in_refusal(text: str, secrets: Secrets) -> str:
    """Mask the secrets in an error message.

    A refusal can also quote a part of its variable's value, cut short, escaped or in lower case.
    """
    for variable in (variable for variable in secrets if variable in text):
        words = {word.lower() for value in secrets[variable] for word in re.findall(r"\w+", value)}

        def hidden(found: re.Match[str], words: set[str] = words) -> str:
            word = found["word"].lower()
            holds_one = word in words or any(one in word for one in words if len(one) >= _SHORTEST)
            return HIDDEN if holds_one or found["cut"] else found[0]

        text = re.sub(r"(?:\\[nrt])?(?P<word>\w+)(?P<cut>\.\.\.)?", hidden, text)
    return hide(text, secrets)


def hide_in_report(value: Any, secrets: Secrets) -> Any:
    """Mask the secrets in every text of a report. Reports are passed around, as a CI job's artifacts are."""
    if not secrets:
        return value
    if isinstance(value, Mapping):
        return {key: item if key in _NAMES else hide_in_report(item, secrets) for key, item in value.items()}
    if isinstance(value, list):
        return [hide_in_report(item, secrets) for item in value]
    return hide(value, secrets) if isinstance(value, str) else value
