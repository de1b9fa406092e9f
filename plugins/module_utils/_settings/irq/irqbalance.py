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
    """Ban irqbalance from the value's CPUs, by a block at the end of the file that its unit really reads.

    The last assignment there wins. Options: pinned interrupts are exempt by the `policy` script, or by `ban_pinned`.
    """

    # It may still ban CPUs that only the last boot isolated.
    at_boot = True

    def _unit_text(self) -> str:
        paths = systemd.unit_files(self.host, UNIT)[:1] + self.host.glob(f"/etc/systemd/system/{UNIT}.d/*.conf")
        return "\n".join(self.host.read(path) or "" for path in paths)

    def _environment_file(self) -> str | None:
        """Return the path of the last EnvironmentFile under /etc that irqbalance's unit reads, or None."""
        files = re.findall(r"^EnvironmentFile=-?(/etc/\S+)", self._unit_text(), re.MULTILINE)
        return str(files[-1]) if files else None

    def _arguments_variable(self) -> str | None:
        found = re.search(r"^ExecStart=.*\$\{?(\w+)", self._unit_text(), re.MULTILINE)
        return found[1] if found else None

    def _arguments_to_exempt_pins(self) -> list[str]:
        if script := self.setting.options.get("policy"):
            return [f"--policyscript={script}"]
        pinned = self.host.read(PINNED) if self.setting.options.get("ban_pinned") else ""
        return [f"--banirq={number}" for number in (pinned or "").split()]

    def _with_our_block(self, text: str) -> str:
        """Return the text of irqbalance's environment file with our banned CPUs and arguments at its end."""
        # A mask in the older variable would override the list.
        lines = [f"IRQBALANCE_BANNED_CPULIST={self.setting.value}\n", "IRQBALANCE_BANNED_CPUS=\n"]
        theirs = OWN_BLOCK.taken_from(text)
        if (exemptions := self._arguments_to_exempt_pins()) and (variable := self._arguments_variable()):
            arguments = re.findall(rf"""^{variable}=["']?(.*?)["']?\s*$""", theirs, re.MULTILINE)[-1:]
            words = " ".join([*filter(None, arguments), *exemptions])
            lines.append(f'{variable}="{words}"\n')
        return OWN_BLOCK.added_to(text, "".join(lines))

    def compare(self) -> Finding:
        wanted = f"bans CPU {self.setting.value}"
        path = self._environment_file()
        if path is None:
            return Finding(OK, wanted, stored="not installed, or masked")
        text = self.host.read(path) or ""
        banned = re.findall(r"^IRQBALANCE_BANNED_CPULIST=(.*)", text, re.MULTILINE)
        stored = f"bans CPU {banned[-1]}" if banned else "no list"
        if text != self._with_our_block(text):
            return Finding(DRIFT, wanted, stored=stored, diff=text_diff(path, text, self._with_our_block(text)))
        # The mark outlives a run that was interrupted between the write and the restart.
        if "restart" in self.record.keys:
            return Finding(DRIFT, wanted=wanted, running="not yet restarted", stored=stored)
        if self._arguments_to_exempt_pins() and not self._arguments_variable():
            note = (
                f"its unit takes no arguments from {path}, so it can move pinned interrupts. "
                "Add $IRQBALANCE_ARGS to its ExecStart=, or set rt_irq_balance: off"
            )
            return Finding(BLOCKED, wanted, stored=stored, note=note, conflict=True)
        return Finding(OK, wanted, stored=stored)

    def check(self) -> None:
        self.host.require_writable(str(self._environment_file()))

    def apply(self) -> None:
        path = str(self._environment_file())
        self.record.remember({path: (self.host.exists(path), "block"), "restart": (None, "due")})
        self.host.replace(path, self._with_our_block(self.host.read(path) or ""))
        self._restart_if_running()
        self.record.forget(["restart"])

    def recognise(self, was_planned: bool) -> Mapping[str, tuple[Any, Any]]:
        path = self._environment_file()
        text = (path and self.host.read(path)) or ""
        rest = OWN_BLOCK.taken_from(text)
        return {path: (bool(rest), "block")} if path and rest != text else {}

    def files(self) -> list[str]:
        return [key for key in self.record.keys if key != "restart"]

    def check_revert(self) -> None:
        # Purging the package takes the file away for good.
        if not systemd.unit_files(self.host, UNIT):
            return
        for path in self.files():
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
        self._restart_if_running()
        return Finding(OK)

    def _restart_if_running(self) -> None:
        # At boot irqbalance is still waiting for us, so a restart would wait for ever.
        if self._environment_file() and systemd.is_running(self.host) and self.context.mode != "boot":
            self.host.run("systemctl", "try-restart", "--", UNIT)


class IrqbalanceExemptions(PerInterrupt):
    """Write the pinned interrupts' present numbers to a file, for irqbalance's policy script or its arguments."""

    def _pinned_numbers(self) -> str:
        return "".join(
            f"{self.numbers()[key]}\n" for selector in self.setting.options["pins"] for key in self.select(selector)
        )

    def compare(self) -> Finding:
        listed = self.host.read(PINNED) or ""
        wanted = self._pinned_numbers()
        return Finding(OK if listed == wanted else DRIFT, " ".join(wanted.split()), " ".join(listed.split()))

    def apply(self) -> None:
        self.host.replace(PINNED, self._pinned_numbers())
        if self.context.mode != "boot" and (unit := systemd.unit_states(self.host, [UNIT]).get(UNIT)) and unit.active:
            self.host.run("systemctl", "try-restart", "--", UNIT)
