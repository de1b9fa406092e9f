"""The variable of U-Boot's environment that the user names: a list of arguments, or a script that sets bootargs."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ..._errors import RtError
from ..._machine.folders import ORIGINALS
from ..._machine.kernel import WORD, split_arguments, without_trial
from . import u_boot_count
from .base import Edits, Entry, Trial
from .lines import extend
from .places import Place
from .u_boot import UBoot
from .u_boot_variables import CONFIG, listing, read_environment, set_variable

BACKUP = f"{ORIGINALS}/u-boot-env.txt"
_SETENV = re.compile(r"""\b(?:setenv|env[ \t]+set)[ \t]+bootargs[ \t]+(?P<words>(?:"[^"]*"|'[^']*'|[^;&|"'\n])+)""")
_REFERENCE = re.compile(r"\$\{?(\w+)\}?")


def _arguments_span(value: str) -> tuple[int, int]:
    """Return the span of a U-Boot value's arguments: the last `setenv bootargs`'s, inside any quotes, or all."""
    if not (commands := list(_SETENV.finditer(value))):
        return 0, len(value)
    start = commands[-1].start("words")
    words = commands[-1]["words"].rstrip()
    quoted = bool(re.fullmatch(r""""[^"]*"|'[^']*'""", words))
    return start + quoted, start + len(words) - quoted


def with_arguments(value: str, arguments: str) -> str:
    start, end = _arguments_span(value)
    return value[:start] + arguments + value[end:]


def arguments_in(value: str) -> str:
    """Return the kernel arguments in a U-Boot variable's value, without a trial boot's."""
    return without_trial(value[slice(*_arguments_span(value))])


def _with_trial(value: str, arguments: str) -> str:
    """Return a U-Boot variable's value with new trial arguments, quoted so that `setenv` counts one word."""
    start = _arguments_span(value)[0]
    is_bare = start > 0 and value[start - 1] not in "\"'"
    return with_arguments(value, extend(arguments_in(value), f'"{arguments}"' if is_bare and arguments else arguments))


def _expand(text: str, environment: dict[str, str]) -> str:
    """Expand references to U-Boot variables. A variable that is set only while U-Boot runs stays, as one word."""
    return _REFERENCE.sub(lambda match: environment.get(match[1], match[0]), text)


def _reachable_scripts(environment: dict[str, str]) -> list[str]:
    """Return the names of the U-Boot variables that bootcmd can run, directly or not, with bootcmd itself."""
    names = ["bootcmd"]
    for name in names:
        called = " ".join(re.findall(r"\brun\s+([\w \t-]+)", environment.get(name, ""))).split()
        names.extend(one for one in dict.fromkeys(called) if one not in names)
    return names


def deciding_arguments(environment: dict[str, str], variable: str) -> dict[str, str]:
    """Return only the part of a U-Boot environment that shows how the kernel gets its arguments."""
    setters = [name for name, value in environment.items() if name == variable or _SETENV.search(value)]
    used = [one for name in setters for one in _REFERENCE.findall(arguments_in(environment[name]))]
    # Of a script, only the calls count, and the rest can hold anything.
    scripts = _reachable_scripts(environment)
    calls = {name: "; ".join(re.findall(r"\brun\s+[\w \t-]+", environment.get(name, ""))) for name in scripts}
    return {**calls, **{name: environment[name] for name in (*setters, *used) if name in environment}}


@dataclass(frozen=True)
class Variable(Place):
    """The kernel arguments inside one variable of U-Boot's environment."""

    variable: str = ""

    @property
    def name(self) -> str:
        return f"U-Boot's {self.variable}"

    def read(self) -> str | None:
        value = read_environment(self.host).get(self.variable)
        return None if value is None else arguments_in(value)

    def write(self, value: str | None) -> None:
        """Replace the kernel arguments in the U-Boot variable. The first write backs the environment up."""
        if not self.host.exists(BACKUP):
            self.host.replace(BACKUP, self.host.read(u_boot_count.BEFORE_TRIAL) or listing(self.host), 0o600)
        whole = with_arguments(read_environment(self.host)[self.variable], value or "")
        set_variable(self.host, self.variable, whole, backup=BACKUP)

    def check(self) -> None:
        self.host.locate("fw_setenv")


class UBootEnv(UBoot):
    name = "u-boot-env"
    special = " $;&|#"

    @property
    def _place(self) -> Variable:
        return Variable(host=self.host, path=CONFIG, shared=True, variable=self.options["variable"])

    def is_installed(self) -> bool:
        """Whether the user has named a U-Boot variable to edit."""
        return bool(self.options.get("variable"))

    def argument_places(self) -> list[Place]:
        return [] if self._place.read() is None else [self._place]

    def default_entry(self) -> Entry | None:
        environment = read_environment(self.host)
        if (value := environment.get(self._place.variable)) is None:
            return None
        words = split_arguments(_expand(arguments_in(value), environment))
        return Entry("", [word for word in words if not word.startswith("$")])

    def check_arguments(self, add: Sequence[str], remove: Sequence[str], edits: Edits) -> None:
        """Raise RtError if the variable does not make the kernel's arguments, or they would pass U-Boot's limits."""
        name = self._place.variable
        environment = read_environment(self.host)
        setters = {one: found for one, value in environment.items() if (found := _SETENV.findall(value))}
        users = {one: words for one, found in setters.items() for words in found if name in _REFERENCE.findall(words)}
        rebuilt = not users and set(setters) & set(_reachable_scripts(environment))
        if name not in environment or (
            name not in setters and (rebuilt or re.search(r"[;&|]|^run ", environment[name]))
        ):
            raise RtError(
                f"rt_boot_uboot_variable={name!r}: this variable does not make the kernel's arguments. "
                f"Name the one that does: {', '.join(sorted(rebuilt or setters)) or 'perhaps bootargs'}."
            )
        super().check_arguments(add, remove, edits)
        environment[name] = _with_trial(with_arguments(environment[name], edits[self._place]), self.longest_trial())
        lines = _SETENV.findall(environment[name])[-1:] or list(users.values())
        for line in (_expand(one, environment) for one in lines):
            self._check_word_count(line)
            self.check_length(f"setenv bootargs {line}")

    def _check_word_count(self, line: str) -> None:
        if (count := len(re.findall(WORD, line.replace("'", '"')))) > (limit := self.options["max_words"]):
            raise RtError(
                f"rt_boot_uboot_max_words={limit}: `setenv bootargs` would get {count} words, and U-Boot would stop at "
                "its prompt. Put double quotes around them all in the environment, use fewer, or raise the limit "
                "to two below this U-Boot's CONFIG_SYS_MAXARGS."
            )

    def _whole_value(self) -> str:
        return read_environment(self.host).get(self._place.variable, "")

    def trial_obstacle(self) -> str:
        if obstacle := super().trial_obstacle():
            return obstacle
        is_usable = self._place.variable != "bootcmd" and not re.search(r"['\\]", self._whole_value())
        return "" if is_usable else f"altbootcmd cannot set {self._place.variable} back, as it is written"

    def entry_like(self, release: str, arguments: Sequence[str]) -> str | None:
        """Return the U-Boot variable's value that is known to boot. Both parameters are ignored."""
        return u_boot_count.known_value(self.host) or self._whole_value() or None

    def read_entry(self, text: str) -> Entry:
        return Entry("", split_arguments(arguments_in(text)))

    def stage(self, known: str, trial: Trial | None) -> None:
        name = self._place.variable
        u_boot_count.hold(self.host, name, known)
        if trial:
            u_boot_count.allow_one_boot(self.host, name, _with_trial(self._whole_value(), trial.arguments))

    def unstage(self) -> None:
        u_boot_count.release(self.host, self._place.variable, _with_trial(self._whole_value(), ""))

    def withheld(self) -> str:
        return "" if self.options["allow_uboot_env"] else "rt_allow_uboot_env"

    def reverted(self) -> None:
        self.host.remove(BACKUP)
