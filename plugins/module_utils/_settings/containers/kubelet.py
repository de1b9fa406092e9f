"""The kubelet's drop-in. It takes effect at the kubelet's next start, which the engine then proves."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ..._errors import RtError
from ..._machine.containers.pods import read_pod_cpus
from ..._machine.folders import ORIGINALS, RUN
from ..file import File, text_diff
from ..model import BLOCKED, DRIFT, KEPT, OK, PENDING, UNSUPPORTED, Finding, Kind, Setting
from ..unit import unit_state

# The files as they were when the kubelet last ran well, until it has done so with the new ones.
PREVIOUS = f"{ORIGINALS}/kubelet.previous"
FAILURE = f"{RUN}/kubelet-failure"
# The lines of the watched files at the kubelet's last start. It outlasts RUN, which a revert removes.
STARTED = f"{RUN}-kubelet"
# A shell script, since it has to outlast a reverted engine too.
GUARD = """\
# The kubelet does not start with a state from other CPUs, memory or policies. Each boot begins afresh.
cd {root}/ || exit
grep -qs config-dir .{units}/zz-quietcore.conf && mkdir -p .{folder}
now=$(grep -sH '' .{watched})
has_changed() {{ [ "$(printf '%s\\n' "$now" | grep -E "$1" | sort)" != "$(grep -sE "$1" .{started} | sort)" ]; }}
has_changed '/online:|:(cpuManager|reservedSystemCPUs)' && rm -f .{state}/cpu_manager_state
has_changed '/online:|/nr_hugepages:|:(memoryManager|reservedMemory)' && rm -f .{state}/memory_manager_state
printf '%s\\n' "$now" > .{started}
"""
_RESTART = "the kubelet has to restart. Run again with -e rt_allow_disruption=true, or rt_allow_reboot=true"


def as_one_text(paths: Iterable[str], read: Callable[[str], str | None]) -> str:
    """Return the texts of several files for one diff, each under its path."""
    return "\n".join(f"{path}:\n{read(path) or ''}" for path in paths)


class KubeletFiles(Kind):
    """Write the value's pairs of a path and a text, of which the first two are the guard.

    Options: the `unit`, `program`, `health` address and `state` folder; the `watched` files, which it reads only at
    its start; the user's `keys`; a `summary`; and in an audit any `obstacle`.
    """

    def _file(self, path: str) -> File:
        return File(self.context, Setting("file", path, dict(self.setting.value).get(path), "", ""), self.record)

    def files(self) -> list[str]:
        return list({**dict(self.setting.value), **self.record.keys})

    def recognise(self, was_planned: bool) -> Mapping[str, tuple[Any, Any]]:
        return {key: pair for path in self.files() for key, pair in self._file(path).recognise(was_planned).items()}

    def _differing(self) -> list[str]:
        return [path for path in self.files() if self.host.read(path) != dict(self.setting.value).get(path)]

    def has_state(self, name: str = "cpu_manager_state") -> bool:
        return self.host.exists(f"{self.setting.options['state']}/{name}")

    def is_up(self) -> bool:
        state = unit_state(self.context, self.setting.options["unit"])
        return bool(state and state.is_up) and self.has_state()

    def is_outdated(self) -> bool:
        """Return whether the kubelet has started with other files, CPUs or huge pages than it would now."""
        paths = (path for pattern in self.setting.options["watched"] for path in self.host.glob(pattern))
        lines = {f".{path}:{line}" for path in paths for line in (self.host.read(path) or "").splitlines()}
        policy = read_pod_cpus(self.host, self.setting.options["state"])["policy"]
        lacks_policy = policy == "none" and any("cpuManagerPolicy:" in line for line in lines)
        return lacks_policy or lines != set((self.host.read(STARTED) or "").splitlines())

    def compare(self) -> Finding:
        options, wanted = self.setting.options, self.setting.options["summary"]
        if options["obstacle"]:
            return Finding(BLOCKED, wanted, "overridden", note=options["obstacle"], conflict=True)
        if options["program"] and (differing := self._differing()):
            readers = (self.host.read, dict(self.setting.value).get)
            diff = text_diff("the kubelet's files", *(as_one_text(differing, read) for read in readers))
            return Finding(DRIFT, wanted, stored="other files", note=self.host.read(FAILURE) or "", diff=diff)
        if self.host.in_container:
            return Finding(UNSUPPORTED, wanted, note="no kubelet is started in a container")
        if not (options["program"] and self.is_up()):
            advice = "Join a cluster, or see its journal" if options["program"] else "Install it, and run tune again"
            return Finding(PENDING, wanted, "not running", note=f"no kubelet runs. {advice}", needs="user")
        if self.is_outdated():
            return Finding(PENDING, wanted, "as it was started", note=_RESTART, needs="user", activity="outdated")
        return Finding(OK, wanted, wanted, stored=wanted)

    def check(self) -> None:
        """Refuse a key that the kubelet would ignore in silence. Its program has the name of each that it knows."""
        for path in self.files():
            self._file(path).check()
        keys = self.setting.options["keys"]
        program = (self.host.read_bytes(self.setting.options["program"]) if keys else None) or b""
        names_its_keys = b'json:"cpuManagerPolicy,' in program
        for key in keys:
            if names_its_keys and not any(f'json:"{key}{end}'.encode() in program for end in ',"'):
                raise RtError(f"rt_kubelet_config: this kubelet has no key {key}. Check its spelling and case.")

    def _keep_previous(self, paths: list[str]) -> None:
        """Store the files that are about to change. Until a node has run pods, its kubelet fails by design."""
        self.host.remove(FAILURE)
        previous = {path: self.host.read(path) for path in paths if path in self.files()[2:]}
        if previous and self.has_state("pods") and not self.host.in_container:
            self.host.replace(PREVIOUS, json.dumps({**previous, **json.loads(self.host.read(PREVIOUS) or "{}")}), 0o600)

    def apply(self) -> None:
        self._keep_previous(differing := self._differing())
        for file in map(self._file, differing):
            (file.apply if file.setting.value else file.revert)()
            # The guard has to be loaded before the drop-in is there.
            self.context.reload_units()

    def revert(self) -> Finding:
        """Take the drop-in away. The guard stays until the kubelet has started without it."""
        self._keep_previous(present := list(filter(self.host.exists, self.files()[:1:-1])))
        for path in present:
            self._file(path).revert()
        # Without that file, a kubelet that runs has never started with ours.
        is_up = self.is_up() or self.host.in_container
        if is_up and self.host.exists(STARTED) and self.is_outdated() and not self.host.in_container:
            return Finding(PENDING, "as it was found", "ours", note=_RESTART, needs="user", activity="outdated")
        states = (f"{self.setting.options['state']}/{name}_manager_state" for name in ("cpu", "memory"))
        for path in (*(states if self.is_outdated() and not is_up else ()), PREVIOUS, STARTED):
            self.host.remove(path)
        kept = [path for path in reversed(self.files()) if self._file(path).revert().state == KEPT]
        return Finding(KEPT, stored=f"{kept[0]} was edited by someone else") if kept else Finding(OK)
