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
# A machine may not boot if one of these is changed.
_VITAL = {
    *("root", "rootflags", "rootfstype", "rootwait", "ro", "rw"),
    *("init", "initrd", "BOOT_IMAGE", "rd.lvm.lv", "cryptdevice"),
}
# Well beyond any kernel's command line, whose own limit is checked once the line is whole.
_MOST_CHARACTERS = 8192


def extra_arguments(value: object) -> list[str]:
    """Parse rt_boot_extra_args into a list of kernel arguments, and refuse any that is unsafe to add."""
    arguments = _parse_bounded("rt_boot_extra_args", value)
    for argument in arguments:
        if not (_ARGUMENT.fullmatch(argument) and argument.isascii() and argument.isprintable()):
            problem = "a boot loader cannot pass this on unchanged. Use name or name=value, in ASCII, without ' or \\."
            raise refuse("rt_boot_extra_args", argument, problem)
        if argument_key(argument) in _VITAL - {"rootwait"}:
            problem = "this decides how the machine boots. Set it in the boot loader yourself."
            raise refuse("rt_boot_extra_args", argument, problem)
    return arguments


def removed_arguments(value: object) -> list[str]:
    """Parse rt_boot_remove_args into a list of kernel arguments, and refuse any that a boot needs."""
    arguments = _parse_bounded("rt_boot_remove_args", value)
    for argument in arguments:
        if not _REMOVABLE.fullmatch(argument):
            raise refuse("rt_boot_remove_args", argument, "give the argument's name, or a plain name=value.")
        if argument_key(argument) in _VITAL:
            raise refuse("rt_boot_remove_args", argument, "the machine may not boot without it. Take it off this list.")
    return arguments


def _parse_bounded(variable: str, value: object) -> list[str]:
    """Parse a variable into a list of kernel arguments, and refuse a value that is too long."""
    if (length := len(str(value))) > _MOST_CHARACTERS:
        raise RtError(f"{variable}: it is too long: {length} characters, where the limit is {_MOST_CHARACTERS}.")
    return list(_parse_arguments(variable, value))


def _split_line(variable: str, line: str) -> Iterator[str]:
    """Split a line into kernel arguments.

    People part arguments by commas too. One inside a value, or inside quotes, belongs to it.
    """
    words = re.findall(WORD, line)
    for word, following in zip(words, [*words[1:], ""]):
        if word.endswith(",") and following[:1].isdigit():
            raise refuse(variable, f"{word} {following}", "a space ends an argument. Take out the space, or the comma.")
        yield from split_arguments(word.rstrip(","))


def _parse_arguments(variable: str, value: object) -> Iterator[str]:
    """Yield the kernel arguments in a variable, which may be a string, a map or a list of either."""
    if isinstance(value, str):
        if value.count('"') % 2:
            raise refuse(variable, value, "a double quote is not closed. Close it.")
        yield from _split_line(variable, value)
    elif isinstance(value, Mapping):
        for name, given in value.items():
            for one in given if isinstance(given, list) else [given]:
                if isinstance(one, bool) or not isinstance(one, (str, int, type(None))):
                    advice = 'Put the value in quotes, as in "off"; for an argument without one, leave it empty.'
                    raise refuse(f"{variable}.{name}", one, f"YAML did not read this as text. {advice}")
                yield str(name) if one is None else f"{name}={one}"
    elif isinstance(value, (list, tuple)):
        for item in value:
            yield from _parse_arguments(variable, item)
    elif value is not None:
        raise refuse(variable, value, "YAML did not read this as text. Put it in quotes.")


def huge_pages_kib(arguments: list[str]) -> int:
    """Return the memory, in KiB, that the hugepages= among these kernel arguments set aside."""
    return sum(
        size * int(count) for size, value in page_counts(arguments) for count in re.findall(r"(\d+)(?:,|$)", value)
    )
