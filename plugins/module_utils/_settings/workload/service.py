from __future__ import annotations

from collections.abc import Iterator
from fnmatch import fnmatchcase

from ..._machine import cgroups, systemd
from ..._machine.cpus import format_cpus, kernel_cpus
from ..._machine.threads import allowed_cpus, read_thread
from ..file import HEADER, FileOwner, text_diff
from ..model import BLOCKED, DRIFT, KEPT, OK, PENDING, UNSUPPORTED, Finding
from ..values import summarise

# The run of the service that was going on when its drop-in was last written.
_OUTDATED = "outdated run"
# A container has neither those CPUs nor the right to a real-time priority, and the service would not start.
# The file is in /run, so that it never reaches a machine that is made from the container's image.
# The policy is empty, since `other` also sets the nice level 0, which a container started under `nice` may not do.
_IN_CONTAINER = f"{HEADER}[Service]\nCPUAffinity=\nCPUSchedulingPolicy=\n"


class Service(FileOwner):
    """Give a systemd service its CPUs and priority by a drop-in, and check that its threads have them.

    The value is the drop-in. Options: `unit`, `cpus`, any `scheduling` that we set, and `free_threads`.
    """

    @property
    def path(self) -> str:
        return f"/etc/systemd/system/{self.setting.options['unit']}.d/quietcore.conf"

    @property
    def _container_path(self) -> str:
        """Return the path of the drop-in that lifts the service's CPUs and priority inside a container."""
        return f"/run/systemd/system/{self.setting.options['unit']}.d/quietcore_container.conf"

    def _lacks_container_file(self) -> bool:
        is_needed = self.host.in_container and systemd.is_running(self.host)
        return is_needed and self.host.read(self._container_path) != _IN_CONTAINER

    def _properties(self) -> dict[str, str]:
        """Return systemd's LoadState, ControlGroup and InvocationID of the service. Only a running one has a cgroup."""
        names = ("LoadState", "ControlGroup", "InvocationID")
        return self.context.once(
            self.setting.id, lambda: systemd.properties(self.host, self.setting.options["unit"], *names)
        )

    def _started_before_drop_in_changed(self) -> bool:
        state = self._properties()
        return bool(state["ControlGroup"]) and (
            _OUTDATED in self.record.keys and state["InvocationID"] == self.record.written(_OUTDATED)[-1]
        )

    def _misplaced_threads(self) -> Iterator[str]:
        """Describe each thread of the service that has other CPUs or another priority than planned."""
        options = self.setting.options
        for number in cgroups.thread_ids(self.host, self._properties()["ControlGroup"]):
            thread = read_thread(self.host, f"/proc/{number}")
            cpus = allowed_cpus(self.host, f"/proc/{number}")
            if not thread or any(fnmatchcase(thread.name, pattern) for pattern in options["free_threads"]):
                continue
            if not cpus <= kernel_cpus(options["cpus"]):
                yield f"thread {thread.name} ({number}) may run on CPU {format_cpus(cpus)}"
            elif options["scheduling"] not in ("", f"{thread.policy} {thread.priority}"):
                yield f"thread {thread.name} ({number}) runs at {thread.policy} {thread.priority}"

    def compare(self) -> Finding:
        options = self.setting.options
        actual = self.host.read(self.path)
        wanted = f"CPU {options['cpus']} {options['scheduling']}".strip()
        if actual != self.setting.value:
            stored = "not set up" if actual is None else "set up otherwise"
            return Finding(DRIFT, wanted, stored=stored, diff=text_diff(self.path, actual, self.setting.value))
        if self._lacks_container_file():
            return Finding(DRIFT, wanted, stored="unable to start in a container")
        if self.host.in_container:
            return Finding(UNSUPPORTED, wanted, stored=wanted, note="written, but a container runs it as any service")
        if self._properties()["LoadState"] == "not-found":
            note = "there is no such service. It gets its settings once it is installed; check the name"
            return Finding(PENDING, wanted, "absent", stored=wanted, note=note, needs="user")
        if self._started_before_drop_in_changed():
            if self.context.allow_disruption:
                return Finding(DRIFT, wanted, "as it was started", stored=wanted)
            note = "it still runs as it was started. Restart it, or run tune with -e rt_allow_disruption=true"
            return Finding(PENDING, wanted, "as it was started", stored=wanted, note=note, needs="user")
        if not self._properties()["ControlGroup"]:
            return Finding(OK, wanted, "stopped", stored=wanted)
        if strays := summarise(self._misplaced_threads()):
            note = f"{strays}, and not {wanted}. We never move a thread: fix the program, or list it in free_threads"
            return Finding(BLOCKED, wanted, strays, stored=wanted, note=note, conflict=True)
        return Finding(OK, wanted, wanted, stored=wanted)

    def apply(self) -> None:
        if self.host.read(self.path) != self.setting.value:
            self.record.remember({_OUTDATED: (None, self._properties()["InvocationID"])})
            self.put(self.setting.value)
        if self._lacks_container_file():
            self.host.replace(self._container_path, _IN_CONTAINER)
        self._reload_and_restart_if_allowed()

    def revert(self) -> Finding:
        if not self.take_back():
            return Finding(KEPT, stored="edited by someone else")
        self.host.remove(self._container_path)
        waits = self._properties()["ControlGroup"] and not self.context.allow_disruption
        self._reload_and_restart_if_allowed()
        return Finding(OK, note="it keeps its CPUs and priority until it is restarted" if waits else "")

    def _reload_and_restart_if_allowed(self) -> None:
        self.context.units_changed = True
        self.context.reload_units()
        if self.context.allow_disruption and self._properties()["ControlGroup"]:
            self.host.run("systemctl", "try-restart", "--", self.setting.options["unit"])
