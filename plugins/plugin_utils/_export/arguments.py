"""Merges the planned kernel arguments into an image's own, and restores the credentials that a capture masks."""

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
from .earlier import LINE, Edit, is_unrecorded_export, read_record, without_recorded, without_unrecorded

# Reads a U-Boot variable from the running host, or its kernel command line if the name is empty. Can raise RtError.
ReadHost = Callable[[str], str]
_RESCUE_SWITCH = "quietcore.off"


def _without_one_boot_arguments(line: str) -> str:
    """Return a running kernel's command line without the arguments that apply only to the current boot."""
    return edit(without_trial(line), (), ["BOOT_IMAGE", _RESCUE_SWITCH])


def _words_with_mask(line: str) -> list[str]:
    return [word for word in re.findall(WORD, line) if MASK in word]


def _with_credentials(line: str, captured: str, running: str) -> str:
    """Put the real credentials into the masked words of `line`. They come from `running`, which `captured` masks."""
    found = re.fullmatch("(.*?)".join(map(re.escape, captured.split(MASK))), running)
    credentials = iter(found.groups() if found else ())
    real: dict[str, list[str]] = {}
    for word in _words_with_mask(captured):
        real.setdefault(word, []).append(re.sub(re.escape(MASK), lambda _mask: next(credentials, MASK), word))
    return re.sub(WORD, lambda word: real[word[0]].pop(0) if real.get(word[0]) else word[0], line)


def _refuse_masks(name: str, text: str, why: str) -> None:
    """Raise RtError if kernel arguments still hold a masked secret, since an image could not boot with them."""
    if masked := _words_with_mask(text):
        raise RtError(
            f"rt_export_dir: an image cannot boot with the masked {', '.join(masked)} in its {name}, and {why}. "
            "Give the whole argument in rt_boot_extra_args, from a vault, or name it in rt_boot_remove_args."
        )


@dataclass
class Arguments:
    """Builds an export's kernel command line and U-Boot variable, and collects the edits and warnings."""

    machine: Dump
    add: Sequence[str]
    remove: Sequence[str]
    read_host: ReadHost
    secrets: Secrets
    edits: dict[str, Edit] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    @cached_property
    def _earlier_edits(self) -> dict[str, Edit]:
        return read_record(self.machine)

    def _without_earlier_export(self, name: str, line: str) -> str:
        if self._earlier_edits:
            return without_recorded(line, name, self._earlier_edits)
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

    def _read_unmasked(self, variable: str, captured: str) -> tuple[str, str]:
        """Return captured arguments with the running host's credentials if possible, and why a mask may remain."""
        try:
            running = self.read_host(variable)
        except RtError as error:
            return captured, f"the host cannot be asked for it ({str(error).rstrip('. ')})"
        # A capture masks a variable together with its name.
        start = variable and f"{variable}="
        if hide(start + running, self.secrets) != start + captured:
            return captured, "the host no longer has the line that was captured"
        return running, "the host no longer has that argument"

    def _apply_plan(self, variable: str, captured: str) -> str:
        """Return a captured U-Boot variable with the planned arguments. An empty name means the kernel command line."""
        name = f"U-Boot variable {variable}" if variable else LINE
        arguments_of = arguments_in if variable else _without_one_boot_arguments
        found = arguments_of(captured)
        own = self._without_earlier_export(name, found)
        # An argument in the inventory replaces a captured argument that looks the same when masked.
        named = split_arguments(hide(join_arguments([*self.add, *self.remove]), self.secrets))
        given = [one for one in named if MASK in one]
        line = edit(own, self.add, [*self.remove, *given])
        text = with_arguments(captured, line) if variable else line
        if MASK in text:
            running, why = self._read_unmasked(variable, captured)
            line = _with_credentials(line, found, arguments_of(running))
            _refuse_masks(name, line, why)
            text = with_arguments(running, line) if variable else line
            _refuse_masks(name, text, why)
        self.edits[name] = Edit(own, found, line)
        return text

    def command_line(self) -> str:
        """Return the kernel command line that the image should boot with."""
        captured = self.machine.value("/proc/cmdline") or ""
        if _RESCUE_SWITCH in split_arguments(captured):
            self.warnings.append(f"the captured boot had {_RESCUE_SWITCH}, which the export leaves out")
        return self._apply_plan("", captured)

    def u_boot_variable(self, options: Mapping[str, object]) -> str:
        """Return `name=value` of U-Boot's argument variable, for fw_setenv or mkenvimage. Check U-Boot's limits."""
        variable = str(options["variable"])
        captured = read_environment(self.machine).get(variable, "")
        value = self._apply_plan(variable, captured)
        loader = UBootEnv(self.machine, {**options, "trial": False})
        loader.check_arguments(self.add, self.remove, dict.fromkeys(loader.argument_places(), arguments_in(value)))
        return f"{variable}={value}"
