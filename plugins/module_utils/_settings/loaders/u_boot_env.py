"""The variable of U-Boot's environment that the user names: a list of arguments, or a script that sets bootargs."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ..._errors import RtError
from ..._machine.folders import ORIGINALS
from ..._machine.host import Host
from ..._machine.kernel import WORD, split_arguments
from .base import Edits, Entry
from .places import Place
from .u_boot import UBoot

BACKUP = f"{ORIGINALS}/u-boot-env.txt"
_CONFIG = "/etc/fw_env.config"
_SETENV = re.compile(r"""\b(?:setenv|env[ \t]+set)[ \t]+bootargs[ \t]+(?P<words>(?:"[^"]*"|'[^']*'|[^;&|"'\n])+)""")
_REFERENCE = re.compile(r"\$\{?(\w+)\}?")


def _listing(host: Host) -> str:
    """A tool that cannot read the environment falls back on defaults, exits with 0, and would then store them."""
    done = host.run("fw_printenv", check=False)
    if done.returncode or done.stderr.strip() or not done.stdout:
        raise RtError(
            f"fw_printenv cannot read U-Boot's environment ({done.stderr.strip() or done.returncode}), "
            f"and a write could wipe it. Check the device, offset and size in {_CONFIG}. "
            "A new board needs `saveenv` in U-Boot once."
        )
    return done.stdout


def _environment(host: Host) -> dict[str, str]:
    return dict(re.findall(r"^([^\s=]+)=(.*)", _listing(host), re.MULTILINE))


def _span(value: str) -> tuple[int, int]:
    """Of the arguments: those of the last `setenv bootargs`, inside any quotes around them, or else the whole value."""
    if not (commands := list(_SETENV.finditer(value))):
        return 0, len(value)
    start = commands[-1].start("words")
    words = commands[-1]["words"].rstrip()
    quoted = bool(re.fullmatch(r""""[^"]*"|'[^']*'""", words))
    return start + quoted, start + len(words) - quoted


def _with_arguments(value: str, arguments: str) -> str:
    start, end = _span(value)
    return value[:start] + arguments + value[end:]


def _expand(text: str, environment: dict[str, str]) -> str:
    """A variable that only gets its value while U-Boot runs counts as one word."""
    return _REFERENCE.sub(lambda match: environment.get(match[1], match[0]), text)


def _scripts(environment: dict[str, str]) -> list[str]:
    """The variables that bootcmd can run."""
    names = ["bootcmd"]
    for name in names:
        called = " ".join(re.findall(r"\brun\s+([\w \t-]+)", environment.get(name, ""))).split()
        names.extend(one for one in dict.fromkeys(called) if one not in names)
    return names


@dataclass(frozen=True)
class Variable(Place):
    variable: str = ""

    @property
    def name(self) -> str:
        return f"U-Boot's {self.variable}"

    def read(self) -> str | None:
        value = _environment(self.host).get(self.variable)
        return None if value is None else value[slice(*_span(value))]

    def write(self, value: str | None) -> None:
        before = _environment(self.host)
        if not self.host.exists(BACKUP):
            self.host.replace(BACKUP, _listing(self.host), 0o600)
        wanted = {**before, self.variable: _with_arguments(before[self.variable], value or "")}
        self.host.run("fw_setenv", "--", self.variable, wanted[self.variable])
        self.host.run("sync")
        self.host.writes += 1
        if _environment(self.host) != wanted:
            raise RtError(f"fw_setenv did not store what it was given. Before any reboot, restore it from {BACKUP}.")

    def check(self) -> None:
        self.host.locate("fw_setenv")


class UBootEnv(UBoot):
    name = "u-boot-env"
    special = " $;&|#"

    @property
    def _place(self) -> Variable:
        return Variable(host=self.host, path=_CONFIG, shared=True, variable=self.options["variable"])

    def present(self) -> bool:
        return bool(self.options.get("variable"))

    def argument_places(self) -> list[Place]:
        return [] if self._place.read() is None else [self._place]

    def default_entry(self) -> Entry | None:
        environment = _environment(self.host)
        if (value := environment.get(self._place.variable)) is None:
            return None
        words = split_arguments(_expand(value[slice(*_span(value))], environment))
        return Entry("", [word for word in words if not word.startswith("$")])

    def check_arguments(self, add: Sequence[str], remove: Sequence[str], edits: Edits) -> None:
        name = self._place.variable
        environment = _environment(self.host)
        setters = {one: found for one, value in environment.items() if (found := _SETENV.findall(value))}
        users = {one: words for one, found in setters.items() for words in found if name in _REFERENCE.findall(words)}
        rebuilt = not users and set(setters) & set(_scripts(environment))
        if name not in environment or (
            name not in setters and (rebuilt or re.search(r"[;&|]|^run ", environment[name]))
        ):
            raise RtError(
                f"rt_boot_uboot_variable={name!r}: this variable does not make the kernel's arguments. "
                f"Name the one that does: {', '.join(sorted(rebuilt or setters)) or 'perhaps bootargs'}."
            )
        super().check_arguments(add, remove, edits)
        environment[name] = _with_arguments(environment[name], edits[self._place])
        lines = _SETENV.findall(environment[name])[-1:] or list(users.values())
        for line in (_expand(one, environment) for one in lines):
            self._check_words(line)
            self.check_length(f"setenv bootargs {line}")

    def _check_words(self, line: str) -> None:
        if (count := len(re.findall(WORD, line.replace("'", '"')))) > (limit := self.options["max_words"]):
            raise RtError(
                f"rt_boot_uboot_max_words={limit}: `setenv bootargs` would get {count} words, and U-Boot would stop at "
                "its prompt. Put double quotes around them all in the environment, use fewer, or raise the limit "
                "to two below this U-Boot's CONFIG_SYS_MAXARGS."
            )

    def withheld(self) -> str:
        return "" if self.options["allow_uboot_env"] else "rt_allow_uboot_env"

    def reverted(self) -> None:
        self.host.remove(BACKUP)
