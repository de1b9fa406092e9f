"""The traced second run after a failed gate: the same tool, CPUs and load, until the spike comes again."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from .._errors import RtError
from .._machine.topology import is_virtual
from . import tracing
from .folder import GRACE_SECONDS, Folder
from .interference import smi_count
from .process import Load, ToolProcess, running_load
from .stopped import spike_at_stop
from .tool_run import plan_launch
from .tools import parsing
from .tools.result import ToolRun
from .tools.table import TOOLS
from .trace.events import TraceEvent
from .trace.following import Follower
from .trace.instance import Instance
from .trace.model import Explanation, Spike

_POLL_SECONDS = 0.2
_PROGRESS_SECONDS = 10
_MOST_MISSES = 3
# Firmware that logs a memory error is the slowest that is known, and takes a few hundred milliseconds.
_LONGEST_SMI_US = 500_000


def search(folder: Folder, job: dict[str, Any], wanted: dict[str, Any], explanation: Explanation) -> None:
    """Repeat one of a job's runs under a trace, and keep the longest spike and the time taken in `explanation`."""
    gated: ToolRun = job["runs"][wanted["run"]]
    run: ToolRun = {**gated, "priority": wanted["priority"], "trace": "", "stop_us": None}
    tool = TOOLS[run["tool"]]
    instance = Instance(folder)
    try:
        tracing.reserve_instances(folder, tool.instances)
        instance.start(run["cpus"], until_end_of=run["tool"] if tool.can_trace else "")
        with running_load(folder, run["scenario"], job["loads"].get(run["scenario"])) as load:
            looker = _Looker(folder, run, wanted, own_binary=run["tool"] in job["binaries"], load=load)
            try:
                for spike in looker.spikes_at_stops() if tool.can_trace else looker.spikes_as_they_come():
                    explanation["spike"] = looker.with_hardware_counts(spike)
            finally:
                explanation["seconds"] = round(looker.elapsed, 1)
        explanation["why"] = ""
    finally:
        tracing.tidy(folder)


class _Looker:
    """Runs the tool, and yields ever longer spikes until one is like the gated run's worst."""

    def __init__(
        self, folder: Folder, run: ToolRun, wanted: dict[str, Any], own_binary: bool, load: Load | None
    ) -> None:
        self._folder = folder
        self._run = run
        self._wanted = wanted
        self._own_binary = own_binary
        self._load = load
        self._began = time.monotonic()
        self._reported = 0.0
        self._seconds: int = wanted["seconds"]
        self._over_us: float = wanted["over_us"]
        self._is_done = False
        # The SMIs since boot, at the last few looks.
        self._smis = [smi_count(folder.host, run["housekeeping"][0])]

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._began

    def _note(self, spike: Spike) -> None:
        """Decide whether to look further. A far shorter spike can have another cause, or be the tracing's own cost."""
        enough = self._wanted["worst_us"] / 2
        self._is_done = sum(part["us"] for part in spike["parts"] if part["kind"] != "own") >= enough
        self._over_us = max(self._over_us, spike["us"], min(2 * spike["us"], enough))

    @contextmanager
    def _tool(self, stop_us: int | None) -> Iterator[ToolProcess]:
        """Keep the tool running for the length of the block, or the time that is left."""
        seconds = max(math.ceil(self._seconds - self.elapsed), 1)
        run: ToolRun = {**self._run, "seconds": seconds, "stop_us": stop_us}
        self._folder.host.remove(self._result_file)
        argv, cpus, _version = plan_launch(self._folder, -1, run, self._own_binary)
        Instance(self._folder).go_on()
        process = ToolProcess(self._folder, TOOLS[run["tool"]], argv, cpus)
        try:
            yield process
        finally:
            process.end()

    @property
    def _result_file(self) -> str:
        return f"{self._folder.path}/-1.json"

    def _goes_on(self, process: ToolProcess) -> bool:
        """Wait a moment for the tool, check the load, and tell whether the tool still runs."""
        self._smis = [*self._smis[-2:], smi_count(self._folder.host, self._run["housekeeping"][0])]
        if not process.follow(_POLL_SECONDS):
            return False
        if self._load:
            self._load.raise_if_ended()
        if self.elapsed > self._reported + _PROGRESS_SECONDS:
            self._reported = self.elapsed
            progress = {"run": self._wanted["run"], "elapsed": int(self.elapsed), "worst_us": None}
            self._folder.save("progress", {**progress, "explaining": True})
        return self.elapsed < self._seconds + GRACE_SECONDS

    def _worst_us(self, process: ToolProcess) -> tuple[float, str]:
        """Return the worst latency that an ended tool shows, and the output that it is read from."""
        process.follow(0.5)
        printed = process.out + (process.err if TOOLS[self._run["tool"]].result_on_stderr else b"")
        output = self._folder.host.read(self._result_file) or printed.decode(errors="replace")
        try:
            return parsing.parse(self._run["tool"], output, **self._wanted["format"])["max_us"] or 0, output
        except RtError as error:
            said = process.err.decode(errors="replace").strip()[-200:]
            raise RtError(f"{process.name} gave no result the second time: {said or error}") from error

    def spikes_at_stops(self) -> Iterator[Spike]:
        """Let the tool stop itself at each excess, and read the end of the trace."""
        instance = Instance(self._folder)
        misses = 0
        while not self._is_done and self.elapsed < self._seconds:
            stop_us = max(math.floor(self._over_us), 1)
            with self._tool(stop_us) as process:
                while self._goes_on(process):
                    instance.go_on()
            instance.stop()
            worst_us, output = self._worst_us(process)
            if worst_us <= stop_us:
                return
            if spike := spike_at_stop(instance, {**self._run, "stop_us": stop_us}, output, self._wanted["usual_us"]):
                self._note(spike)
                yield spike
            elif (misses := misses + 1) == _MOST_MISSES:
                raise RtError(f"a spike of {worst_us} us came again, but the trace did not hold it")

    def spikes_as_they_come(self) -> Iterator[Spike]:
        """Read the trace while the tool runs, and look for times at which its threads were kept waiting."""
        has_seen_one = False
        with self._tool(stop_us=None) as process:
            follower = Follower(Instance(self._folder), self._run["cpus"], lambda one: self._is_tools(process, one))
            is_running = True
            while is_running and not self._is_done:
                is_running = self._goes_on(process)
                spikes = follower.spikes(self._over_us, self._wanted["usual_us"])
                if spike := max(spikes, key=lambda one: one["us"], default=None):
                    has_seen_one = True
                    self._note(spike)
                    yield spike
        if not has_seen_one and (worst_us := self._worst_us(process)[0]) > self._wanted["over_us"]:
            seen = "lost events" if follower.has_lost_events else "shows nothing that took its CPU for so long"
            raise RtError(f"{process.name} measured {worst_us} us again, but the trace {seen}")

    def _is_tools(self, process: ToolProcess, event: TraceEvent) -> bool:
        """Tell whether an event's thread belongs to the tool: to its session, or to its part of the kernel."""
        tool = TOOLS[self._run["tool"]]
        if event.task.name.startswith(tool.kernel_threads):
            return True
        # The first thread of a tool that pins its own threads only waits for them.
        if event.process == process.popen.pid or not tool.needs_pinning:
            return event.process == process.popen.pid and (tool.needs_pinning or event.task.id != event.process)
        with suppress(ProcessLookupError):
            return os.getsid(event.task.id) == process.popen.pid
        return False

    def with_hardware_counts(self, spike: Spike) -> Spike:
        """Return the spike with what the count of SMIs settles: why the CPU stood still, or that it did not."""
        host = self._folder.host
        before, now = self._smis[0], smi_count(host, self._run["housekeeping"][0])
        if before is None or now is None or is_virtual(host):
            return spike
        for part in spike["parts"]:
            if now > before and part["kind"] == "stall" and not part["name"] and part["us"] < _LONGEST_SMI_US:
                part["kind"] = "smi"
            elif now == before and part["kind"] == "unknown" and part["name"]:
                part["kind"] = "kernel"
        return spike
