"""The user's own boot arguments, in any of the forms that people write them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from ....module_utils._errors import RtError
from ....module_utils._machine.kernel import WORD, argument_key, split_arguments
from ....module_utils._settings.boot.argument_rules import page_counts
from ..._options import refuse

# GRUB puts a backslash before quotes and backslashes, so those cannot reach the kernel as they were written.
_ARGUMENT = re.compile(r"""[A-Za-z0-9_][\w.-]*(=[^\\'"]*)?""", re.ASCII)
_REMOVABLE = re.compile(r"[A-Za-z0-9_][\w.-]*(=[\w.,:/+@=-]*)?", re.ASCII)
_VITAL = {
    "root",
    "rootflags",
    "rootfstype",
    "rootwait",
    "ro",
    "rw",
    "init",
    "initrd",
    "BOOT_IMAGE",
    "rd.lvm.lv",
    "cryptdevice",
}
# Well beyond any kernel's command line, whose own limit is checked once the line is whole.
_MOST_CHARACTERS = 8192


def extra_arguments(value: object) -> list[str]:
    arguments = _read_all("rt_boot_extra_args", value)
    for argument in arguments:
        if not (_ARGUMENT.fullmatch(argument) and argument.isascii() and argument.isprintable()):
            problem = "a boot loader cannot pass this on unchanged. Use name or name=value, in ASCII, without ' or \\."
            raise refuse("rt_boot_extra_args", argument, problem)
        if argument_key(argument) in _VITAL - {"rootwait"}:
            raise refuse(
                "rt_boot_extra_args",
                argument,
                "this decides how the machine boots. Set it in the boot loader yourself.",
            )
    return arguments


def removed_arguments(value: object) -> list[str]:
    arguments = _read_all("rt_boot_remove_args", value)
    for argument in arguments:
        if not _REMOVABLE.fullmatch(argument):
            raise refuse("rt_boot_remove_args", argument, "give the argument's name, or a plain name=value.")
        if argument_key(argument) in _VITAL:
            raise refuse("rt_boot_remove_args", argument, "the machine may not boot without it. Take it off this list.")
    return arguments


def _read_all(variable: str, value: object) -> list[str]:
    if (length := len(str(value))) > _MOST_CHARACTERS:
        raise RtError(f"{variable}: it is too long: {length} characters, where the limit is {_MOST_CHARACTERS}.")
    return list(_read(variable, value))


def _without_separators(variable: str, line: str) -> Iterator[str]:
    """Split a line into arguments.

    People part arguments by commas too. One inside a value, or inside quotes, belongs to it.
    """
    words = re.findall(WORD, line)
    for word, following in zip(words, [*words[1:], ""]):
        if word.endswith(",") and following[:1].isdigit():
            raise refuse(variable, f"{word} {following}", "a space ends an argument. Take out the space, or the comma.")
        yield from split_arguments(word.rstrip(","))


def _read(variable: str, value: object) -> Iterator[str]:
    if isinstance(value, str):
        if value.count('"') % 2:
            raise refuse(variable, value, "a double quote is not closed. Close it.")
        yield from _without_separators(variable, value)
    elif isinstance(value, Mapping):
        for name, given in value.items():
            for one in given if isinstance(given, list) else [given]:
                if isinstance(one, bool) or not isinstance(one, (str, int, type(None))):
                    advice = 'Put the value in quotes, as in "off"; for an argument without one, leave it empty.'
                    raise refuse(f"{variable}.{name}", one, f"YAML did not read this as text. {advice}")
                yield str(name) if one is None else f"{name}={one}"
    elif isinstance(value, (list, tuple)):
        for item in value:
            yield from _read(variable, item)
    elif value is not None:
        raise refuse(variable, value, "YAML did not read this as text. Put it in quotes.")


def huge_pages_kib(arguments: list[str]) -> int:
    """The memory that `hugepages=` sets aside."""
    return sum(
        size * int(count) for size, value in page_counts(arguments) for count in re.findall(r"(\d+)(?:,|$)", value)
    )
