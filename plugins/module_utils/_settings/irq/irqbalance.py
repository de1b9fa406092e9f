"""irqbalance's list of banned CPUs, in the file and the variables that its unit really reads."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from ..._machine import systemd
from ..blocks import OWN_BLOCK
from ..file import text_diff
from ..model import BLOCKED, DRIFT, OK, Finding, Kind, out_of_reach
from .irq_choice import PerInterrupt

UNIT = "irqbalance.service"
PINNED = "/run/quietcore/pinned-irqs"


class Irqbalance(Kind):
    """The CPUs that irqbalance must leave alone. Our block stands last in the file, since the last assignment wins.

    It leaves pinned interrupts alone by the script in the option `policy`, or with `ban_pinned` by their numbers.
    """

    # It may still ban CPUs that only the last boot isolated.
    at_boot = True

    def _unit_text(self) -> str:
        paths = systemd.unit_files(self.host, UNIT)[:1] + self.host.glob(f"/etc/systemd/system/{UNIT}.d/*.conf")
        return "\n".join(self.host.read(path) or "" for path in paths)

    def _path(self) -> str | None:
        files = re.findall(r"^EnvironmentFile=-?(/etc/\S+)", self._unit_text(), re.MULTILINE)
        return str(files[-1]) if files else None

    def _arguments_variable(self) -> str | None:
        found = re.search(r"^ExecStart=.*\$\{?(\w+)", self._unit_text(), re.MULTILINE)
        return found[1] if found else None

    def _exemptions(self) -> list[str]:
        """Return the arguments that keep irqbalance off the pinned interrupts."""
        if script := self.setting.options.get("policy"):
            return [f"--policyscript={script}"]
        pinned = self.host.read(PINNED) if self.setting.options.get("ban_pinned") else ""
        return [f"--banirq={number}" for number in (pinned or "").split()]

    def _wanted(self, text: str) -> str:
        # A mask in the older variable would override the list.
        lines = [f"IRQBALANCE_BANNED_CPULIST={self.setting.value}\n", "IRQBALANCE_BANNED_CPUS=\n"]
        theirs = OWN_BLOCK.taken_from(text)
        if (exemptions := self._exemptions()) and (variable := self._arguments_variable()):
            arguments = re.findall(rf"""^{variable}=["']?(.*?)["']?\s*$""", theirs, re.MULTILINE)[-1:]
            words = " ".join([*filter(None, arguments), *exemptions])
            lines.append(f'{variable}="{words}"\n')
        return OWN_BLOCK.added_to(text, "".join(lines))

    def compare(self) -> Finding:
        wanted = f"bans CPU {self.setting.value}"
        path = self._path()
        if path is None:
            return Finding(OK, wanted, stored="not installed, or masked")
        text = self.host.read(path) or ""
        banned = re.findall(r"^IRQBALANCE_BANNED_CPULIST=(.*)", text, re.MULTILINE)
        stored = f"bans CPU {banned[-1]}" if banned else "no list"
        if text != self._wanted(text):
            return Finding(DRIFT, wanted, stored=stored, diff=text_diff(path, text, self._wanted(text)))
        # The mark outlives a run that was interrupted between the write and the restart.
        if "restart" in self.record.keys:
            return Finding(DRIFT, wanted=wanted, running="not yet restarted", stored=stored)
        if self._exemptions() and not self._arguments_variable():
            note = (
                f"its unit takes no arguments from {path}, so it can move pinned interrupts. "
                "Add $IRQBALANCE_ARGS to its ExecStart=, or set rt_irq_balance: off"
            )
            return Finding(BLOCKED, wanted, stored=stored, note=note, conflict=True)
        return Finding(OK, wanted, stored=stored)

    def check(self) -> None:
        self.host.require_writable(str(self._path()))

    def apply(self) -> None:
        path = str(self._path())
        self.record.remember({path: (self.host.exists(path), "block"), "restart": (None, "due")})
        self.host.replace(path, self._wanted(self.host.read(path) or ""))
        self._restart()
        self.record.forget(["restart"])

    def recognise(self, was_planned: bool) -> Mapping[str, tuple[Any, Any]]:
        path = self._path()
        text = (path and self.host.read(path)) or ""
        rest = OWN_BLOCK.taken_from(text)
        return {path: (bool(rest), "block")} if path and rest != text else {}

    def files(self) -> list[str]:
        return [key for key in self.record.keys if key != "restart"]

    def check_revert(self) -> None:
        # Purging the package takes the file away for good.
        for path in self.files() if systemd.unit_files(self.host, UNIT) else ():
            if self.record.original(path) and not self.host.exists(path):
                raise out_of_reach(f"{path} is missing", "Restore it, or create it empty")

    def revert(self) -> Finding:
        for path in self.files():
            text = self.host.read(path) or ""
            rest = OWN_BLOCK.taken_from(text)
            if not rest and not self.record.original(path):
                self.host.remove(path)
            elif rest != text:
                self.host.replace(path, rest)
        self._restart()
        return Finding(OK)

    def _restart(self) -> None:
        # At boot irqbalance is still waiting for us, so a restart would wait for ever.
        if self._path() and systemd.is_running(self.host) and self.context.mode != "boot":
            self.host.run("systemctl", "try-restart", "--", UNIT)


class IrqbalanceExemptions(PerInterrupt):
    """Lists the numbers that our pins have now, for irqbalance's policy script or its arguments."""

    def _numbers(self) -> str:
        return "".join(
            f"{self.numbers()[key]}\n" for selector in self.setting.options["pins"] for key in self.select(selector)
        )

    def compare(self) -> Finding:
        listed = self.host.read(PINNED) or ""
        wanted = self._numbers()
        return Finding(OK if listed == wanted else DRIFT, " ".join(wanted.split()), " ".join(listed.split()))

    def apply(self) -> None:
        self.host.replace(PINNED, self._numbers())
        if self.context.mode != "boot" and systemd.unit_states(self.host, [UNIT]).get(UNIT, ("", False))[1]:
            self.host.run("systemctl", "try-restart", "--", UNIT)
