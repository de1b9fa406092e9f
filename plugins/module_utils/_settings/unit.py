from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .._errors import RtError
from .._machine import systemd
from .._machine.systemd import UnitState
from .file import is_ours
from .model import BLOCKED, DRIFT, KEPT, OK, UNSUPPORTED, Context, Finding, Kind, out_of_reach


def unit_state(context: Context, name: str) -> UnitState | None:
    """Return a unit's state, or None if absent. One call reads all units; after a write, one alone is cheaper."""
    named = (one.options.get("unit", one.target) for one in context.planned if one.kind in ("unit", "kubelet"))
    if not context.host.writes and name in (planned := context.once("unit names", lambda: set(named))):
        return context.once("units", lambda: systemd.unit_states(context.host, sorted(planned))).get(name)
    return systemd.unit_states(context.host, [name]).get(name)


class Unit(Kind):
    """Make a systemd unit `on` (enabled and running), `enabled` (for the next boot), or `off` (masked and stopped).

    Option: `is_helper`, for a unit of ours whose failure must not stop the tuning.
    """

    def state(self) -> UnitState | None:
        return unit_state(self.context, self.setting.target)

    def _wanted_file_state(self) -> str:
        if self.setting.value != "off":
            return "enabled"
        # A unit that the administrator wrote stands where its mask would have to go.
        path = f"/etc/systemd/system/{self.setting.target}"
        return "disabled" if self.host.exists(path) and self.host.resolve(path) != "/dev/null" else "masked"

    def _wanted_active(self, state: UnitState) -> bool:
        # A target runs nothing, and stopping one could stop what is bound to it.
        indifferent = self.setting.value == "enabled" or self.setting.target.endswith(".target")
        return state.active if indifferent else self.setting.value == "on"

    def compare(self) -> Finding:
        wanted = self.setting.value
        state = self.state()
        if not systemd.is_running(self.host):
            return Finding(UNSUPPORTED if wanted != "off" else OK, wanted, note="systemd is not running")
        if failure := self.context.failed_helpers.get(self.setting.target):
            note = f"it does not start, so nothing can {self.setting.why}: {failure}"
            return Finding(BLOCKED, wanted, "stopped", note=note, conflict=True)
        if state is None:
            return Finding(OK if wanted == "off" else DRIFT, wanted, stored="not installed")
        file_state = self._wanted_file_state()
        is_stored = state.file_state == file_state or (state.file_state == "static" and file_state == "disabled")
        is_right = is_stored and state.active == self._wanted_active(state)
        return Finding(OK if is_right else DRIFT, wanted, "running" if state.active else "stopped", state.file_state)

    def check(self) -> None:
        """Refuse where /etc/systemd/system is full or read-only."""
        self.host.require_room("/etc/systemd/system")

    def apply(self) -> None:
        self.context.reload_units()
        state = self.state() or UnitState("disabled", False)
        wanted = UnitState(self._wanted_file_state(), self._wanted_active(state))
        self.record.remember({"state": ([state.file_state, state.active], wanted.file_state)})
        try:
            self._change_state(state, wanted)
        except RtError as error:
            if not self.setting.options.get("is_helper"):
                raise
            self.context.failed_helpers[self.setting.target] = " ".join(str(error).split())

    def recognise(self, was_planned: bool) -> Mapping[str, tuple[Any, Any]]:
        """Rebuild the lost record of a unit whose file we wrote: nobody else would have enabled it."""
        ours = is_ours(self.host.read(f"/etc/systemd/system/{self.setting.target}"))
        return {"state": (["disabled", False], "enabled")} if ours else {}

    def check_revert(self) -> None:
        if not systemd.is_running(self.host):
            raise out_of_reach(f"systemd is not running to say how {self.setting.target} stands", "Boot the host")
        self.host.locate("systemctl")

    def revert(self) -> Finding:
        state = self.state()
        original = UnitState(*self.record.original("state"))
        if state is None:
            # Its file is gone, but the links that enabled it are not.
            self.host.run("systemctl", "disable", "--no-reload", "--", self.setting.target, check=False)
            return Finding(OK)
        if state.file_state not in (original.file_state, *self.record.written("state")):
            return Finding(KEPT, stored=state.file_state)
        is_target = self.setting.target.endswith(".target")
        self._change_state(state, UnitState(original.file_state, state.active) if is_target else original)
        if (after := self.state()) and after.file_state == state.file_state == "masked" != original.file_state:
            raise out_of_reach(f"{self.setting.target} stays masked", "Find out what masks it")
        return Finding(OK)

    def _change_state(self, state: UnitState, wanted: UnitState) -> None:
        # Most units wait for the boot-time run, so that run cannot wait for them.
        without_waiting = ["--no-block"] if self.context.mode == "boot" else []
        verbs = []
        # Early in a boot, a service that does not run yet may be waiting to start.
        may_start = (
            self.context.mode == "boot"
            and self.setting.target.endswith(".service")
            and state.file_state == "enabled" != wanted.file_state
        )
        if (state.active or may_start) and not wanted.active:
            verbs.append("stop")
        if state.file_state != wanted.file_state:
            if state.file_state == "masked":
                verbs.append("unmask")
            verbs += {"enabled": ["enable"], "disabled": ["disable"], "masked": ["mask"]}.get(wanted.file_state, [])
        for verb in verbs:
            self.host.run("systemctl", verb, "--no-reload", *without_waiting, "--", self.setting.target)
            self.host.writes += 1
            self.context.units_changed |= verb != "stop"
        # systemd shows a mask only after it has read its files again.
        self.context.reload_units()
        if wanted.active and not state.active:
            self.host.run("systemctl", "start", *without_waiting, "--", self.setting.target)
