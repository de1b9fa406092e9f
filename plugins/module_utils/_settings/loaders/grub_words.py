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
    """A run reads a menu several times, and shlex is slow."""
    try:
        return tuple(shlex.split(line))
    except ValueError:
        return ()


def read_variables(config: str, environment: str) -> dict[str, str]:
    """Those that an entry sees. A `set` that is indented stands under a condition, and gives only a default."""
    saved = grub_environment(environment)
    variables = dict(saved)
    for indent, name, value in re.findall(r"^([ \t]*)set (\w+)=(.*)", config, re.MULTILINE):
        if not (indent and saved.get(name)):
            variables[name] = " ".join(expand(value, variables)[0])
    return variables


def expand(line: str, variables: Mapping[str, str]) -> tuple[list[str], dict[str, list[str]]]:
    """The words of a line, and those that each variable has given. Nothing is expanded in single quotes."""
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
