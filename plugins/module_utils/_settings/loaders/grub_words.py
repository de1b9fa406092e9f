"""GRUB's variables, and a line's words once it has expanded them."""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping
from functools import cache

from .places import grub_environment

_REFERENCE = r"\$(?:\{(?P<braced>\w+)\}|(?P<bare>\w+))"
_PIECE = re.compile(rf"""\\.|'[^']*'|(?P<quoted>"(?:\\.|[^"\\])*")|{_REFERENCE}""")


@cache
def split_words(line: str) -> tuple[str, ...]:
    """Split a line into shell words, or none if its quoting is broken. Cached, since shlex is slow."""
    try:
        return tuple(shlex.split(line))
    except ValueError:
        return ()


def read_variables(config: str, environment: str) -> dict[str, str]:
    """Return the variables that a GRUB entry sees. An indented `set` is conditional, so gives only a default."""
    saved = grub_environment(environment)
    variables = dict(saved)
    for indent, name, value in re.findall(r"^([ \t]*)set (\w+)=(.*)", config, re.MULTILINE):
        if not (indent and saved.get(name)):
            variables[name] = " ".join(expand(value, variables)[0])
    return variables


def expand(line: str, variables: Mapping[str, str]) -> tuple[list[str], dict[str, list[str]]]:
    """Expand GRUB variables outside single quotes. Return the line's words, and the words of each variable."""
    given: dict[str, list[str]] = {}

    def value_of(reference: re.Match[str]) -> str:
        name = reference["braced"] or reference["bare"]
        given[name] = variables.get(name, "").split()
        return variables.get(name, "")

    def piece(found: re.Match[str]) -> str:
        if found["quoted"]:
            return re.sub(rf"(?<!\\){_REFERENCE}", lambda one: re.sub(r'["\\]', r"\\\g<0>", value_of(one)), found[0])
        return shlex.join(value_of(found).split()) if found[0].startswith("$") else found[0]

    return list(split_words(_PIECE.sub(piece, line))), given
