"""Commands and patterns that the user gives for measuring."""

from __future__ import annotations

import re
import shlex
from collections.abc import Collection

from ..._options import refuse


def words(variable: str, command: object) -> list[str]:
    """Return a command as a list of words. A string is split as a shell would, but no shell runs it."""
    try:
        return [str(word) for word in command] if isinstance(command, list) else shlex.split(str(command or ""))
    except ValueError as error:
        raise refuse(variable, command, f"{error}. Close the quote, or give a list of words.") from error


def words_with_placeholders(variable: str, command: object, known: Collection[str]) -> list[str]:
    """Return a command as a list of words, and refuse any {placeholder} that is not in `known`.

    A misspelt one would reach the program as it stands, which may then end at once.
    """

    def checked_placeholder(found: re.Match[str]) -> str:
        if found[1].lower() not in known:
            choices = ", ".join(f"{{{name}}}" for name in known)
            raise refuse(variable, found[0], f"there is no such placeholder. Choose from {choices}.")
        return f"{{{found[1].lower()}}}"

    def with_checked_placeholders(text: object) -> str:
        return re.sub(r"\{ *([A-Za-z_][\w-]*) *\}", checked_placeholder, str(text))

    return words(
        variable,
        list(map(with_checked_placeholders, command))
        if isinstance(command, list)
        else with_checked_placeholders(command or ""),
    )


def pattern_with_group(variable: str, pattern: str) -> str:
    """Return the user's regular expression, and refuse one that is invalid or has no capturing group."""
    try:
        if re.compile(pattern).groups:
            return pattern
    except re.error as error:
        raise refuse(variable, pattern, f"{error}. Give a regular expression.") from error
    raise refuse(variable, pattern, "it has no group. Put parentheses around the number.")
