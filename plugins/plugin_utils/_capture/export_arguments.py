"""The kernel's arguments for an image: the user's own and the plan's, with the credentials that a capture masks."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from ...module_utils._credentials import MASK
from ...module_utils._errors import RtError
from ...module_utils._machine.fixture import Dump
from ...module_utils._machine.kernel import WORD, join_arguments, split_arguments, without_trial
from ...module_utils._settings.loaders.lines import edit
from ...module_utils._settings.loaders.u_boot_env import UBootEnv, arguments_in, with_arguments
from ...module_utils._settings.loaders.u_boot_variables import read_environment
from .._secrets import Secrets, hide
from .earlier_export import LINE, Edit, is_unrecorded_export, read_record, without_recorded, without_unrecorded

# Gives a variable of the running host's U-Boot, or for no name its kernel's line. Raises RtError where it cannot.
ReadHost = Callable[[str], str]
_RESCUE_SWITCH = "quietcore.off"


def _lasting(line: str) -> str:
    """Return a running kernel's line without the arguments that belong to that one boot."""
    return edit(without_trial(line), (), ["BOOT_IMAGE", _RESCUE_SWITCH])


def _masked_words(line: str) -> list[str]:
    return [word for word in re.findall(WORD, line) if MASK in word]


def _with_credentials(line: str, captured: str, running: str) -> str:
    """Replace the masked words of `line` by those of `running`, which `captured` is the masked form of."""
    found = re.fullmatch("(.*?)".join(map(re.escape, captured.split(MASK))), running)
    credentials = iter(found.groups() if found else ())
    real: dict[str, list[str]] = {}
    for word in _masked_words(captured):
        real.setdefault(word, []).append(re.sub(re.escape(MASK), lambda _mask: next(credentials, MASK), word))
    return re.sub(WORD, lambda word: real[word[0]].pop(0) if real.get(word[0]) else word[0], line)


def _refuse_masks(name: str, text: str, why: str) -> None:
    if masked := _masked_words(text):
        raise RtError(
            f"rt_export_dir: an image cannot boot with the masked {', '.join(masked)} in its {name}, and {why}. "
            "Give the whole argument in rt_boot_extra_args, from a vault, or name it in rt_boot_remove_args."
        )


@dataclass
class Arguments:
    """Makes the lines of one export, and keeps what its record and its warnings need."""

    machine: Dump
    add: Sequence[str]
    remove: Sequence[str]
    read_host: ReadHost
    secrets: Secrets
    edits: dict[str, Edit] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    @cached_property
    def _record(self) -> dict[str, Edit]:
        return read_record(self.machine)

    def _own(self, name: str, line: str) -> str:
        """Return a captured line without the work of an earlier export."""
        if self._record:
            return without_recorded(line, name, self._record)
        if not is_unrecorded_export(self.machine):
            return line
        own, taken = without_unrecorded(line, self.add)
        gone = join_arguments(one for one in taken if one not in self.add)
        self.warnings.append(
            f"the image has no record of its export, as with 2.0.0. Check what now counts as your own {name}: {own}"
            f"{f' (taken for ours, and dropped: {gone})' if gone else ''}. "
            "rt_boot_remove_args takes out a leftover, and rt_boot_extra_args brings back what that export replaced"
        )
        return own

    def _running(self, variable: str, captured: str) -> tuple[str, str]:
        """Return the host's text, where it is the captured one. Else return that, and why it stays masked."""
        try:
            running = self.read_host(variable)
        except RtError as error:
            return captured, f"the host cannot be asked for it ({str(error).rstrip('. ')})"
        # A capture masks a variable together with its name.
        start = variable and f"{variable}="
        if hide(start + running, self.secrets) != start + captured:
            return captured, "the host no longer has the line that was captured"
        return running, "the host no longer has that argument"

    def _export(self, variable: str, captured: str) -> str:
        """Return the new value of a variable of U-Boot's, or for no variable the kernel's new line."""
        name = f"U-Boot variable {variable}" if variable else LINE
        part, whole = (arguments_in, with_arguments) if variable else (_lasting, lambda _text, line: line)
        found = part(captured)
        own = self._own(name, found)
        # The inventory's argument takes the place of one that is masked as it would be.
        named = split_arguments(hide(join_arguments([*self.add, *self.remove]), self.secrets))
        given = [one for one in named if MASK in one]
        line = edit(own, self.add, [*self.remove, *given])
        if MASK in (text := whole(captured, line)):
            running, why = self._running(variable, captured)
            line = _with_credentials(line, found, part(running))
            _refuse_masks(name, line, why)
            _refuse_masks(name, text := whole(running, line), why)
        self.edits[name] = Edit(own, found, line)
        return text

    def command_line(self) -> str:
        """Return the kernel's whole line."""
        captured = self.machine.value("/proc/cmdline") or ""
        if _RESCUE_SWITCH in split_arguments(captured):
            self.warnings.append(f"the captured boot had {_RESCUE_SWITCH}, which the export leaves out")
        return self._export("", captured)

    def u_boot_variable(self, options: Mapping[str, object]) -> str:
        """Return the variable's line, as fw_setenv --script and mkenvimage take it. U-Boot's limits are checked."""
        variable = str(options["variable"])
        captured = read_environment(self.machine).get(variable, "")
        value = self._export(variable, captured)
        loader = UBootEnv(self.machine, {**options, "trial": False})
        loader.check_arguments(self.add, self.remove, dict.fromkeys(loader.argument_places(), arguments_in(value)))
        return f"{variable}={value}"
