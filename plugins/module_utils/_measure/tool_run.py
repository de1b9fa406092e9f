"""One run of one tool, from its command line to its output."""

from __future__ import annotations

import math
import re
import time

from .._errors import RtError
from . import tracing
from .folder import GRACE_SECONDS, Folder
from .interference import InterferenceSampler
from .process import Load, ToolProcess, is_confined, why_it_cannot_start
from .stopped import spike_at_stop
from .tools import round_trip
from .tools.result import RawRun, ToolRun
from .tools.table import TOOLS
from .trace.instance import Instance

_PROGRESS_SECONDS = 10


def _tool_command(folder: Folder, index: int, run: ToolRun, own_binary: bool) -> tuple[list[str], str | None]:
    """Return the command for a run of a tool, and the tool's version if its help text shows that."""
    host = folder.host
    tool = TOOLS[run["tool"]]
    usage = ""
    program = f"{folder.path}/bin/{run['tool']}" if own_binary else tool.program
    if tool.help_arguments:
        try:
            shown = host.run(program, *tool.help_arguments, check=False, timeout=GRACE_SECONDS)
        except OSError as error:
            raise RtError(why_it_cannot_start(run["tool"], error)) from error
        usage = shown.stdout + shown.stderr
    version = re.search(r"\b(?:V|[Vv]ersion) #?(\d[\w.-]*)", usage[:400])
    arguments = tool.arguments(run, usage, host.path(f"{folder.path}/{index}.json"))
    return [host.locate(program), *arguments], version[1] if version else None


def plan_launch(folder: Folder, index: int, run: ToolRun, own_binary: bool) -> tuple[list[str], set[int], str | None]:
    """Return the command of a latency tool's run, the CPUs that it starts on, and its version if that is known."""
    beside = run["cpus"] if is_confined(folder.host, run["cpus"]) else run["housekeeping"]
    argv, version = _tool_command(folder, index, run={**run, "housekeeping": beside}, own_binary=own_binary)
    return argv, set(run["cpus"]) if TOOLS[run["tool"]].needs_pinning else {*run["cpus"], *beside}, version


def measure(folder: Folder, index: int, run: ToolRun, own_binary: bool, load: Load | None) -> RawRun:
    """Run a latency tool once, with any tracing, and return its output and what interfered with it."""
    host = folder.host
    argv, cpus, version = plan_launch(folder, index, run, own_binary)
    tool = TOOLS[run["tool"]]
    try:
        if run["trace"]:
            tracing.start(folder, run)
        if tool.kernel_tracer:
            tracing.confine(folder, tool.kernel_tracer, run["cpus"])
        tracing.reserve_instances(folder, tool.instances)
        sampler = InterferenceSampler(host, run)
        process = ToolProcess(folder, tool, argv, cpus)
        elapsed = _follow(folder, index, run, process, sampler, load)
        out = process.out.decode(errors="replace")
        says_stopped = bool(tool.stop_mark and re.search(tool.stop_mark, out))
        spiked = says_stopped or (run["stop_us"] is not None and elapsed < run["seconds"])
        result = host.read(f"{folder.path}/{index}.json") or ""
        spike = spike_at_stop(Instance(folder), run, result or out) if run["trace"] and spiked else None
        trace = tracing.keep(folder, run) if run["trace"] and spiked else None
    finally:
        tracing.tidy(folder)
    sampler.sample(process.popen.pid)
    return {
        "command": argv,
        "status": process.popen.returncode,
        "elapsed": elapsed,
        "stopped_early": spiked,
        "out": out,
        "err": process.err.decode(errors="replace"),
        "json": result,
        "trace": trace,
        "spike": spike,
        "version": version,
        "witness": sampler.results(),
    }


def measure_round_trip(folder: Folder, index: int, run: ToolRun, own_binary: bool, load: Load | None) -> RawRun:
    """Time round trips to the peer, in slices until the run's time is covered, and return the totals."""
    host = folder.host
    trip = run["trip"]
    began = time.monotonic()
    tally = round_trip.Tally(trip["deadline_us"])
    sampler = InterferenceSampler(host, run)
    log = f"{folder.path}/{index}.json"
    while True:
        left = math.ceil(run["seconds"] - tally.seconds)
        part: ToolRun = {**run, "seconds": left if own_binary else min(left, round_trip.SLICE_SECONDS)}
        if own_binary:
            argv = [host.locate(f"{folder.path}/bin/{run['tool']}"), *run["arguments"]]
        else:
            argv, _version = _tool_command(folder, index, run=part, own_binary=False)
        process = ToolProcess(folder, TOOLS[run["tool"]], argv, set(run["cpus"]), run["priority"])
        elapsed = _follow(folder, index, part, process, sampler, load, report=own_binary)
        printed = (process.out + process.err).decode(errors="replace")
        if process.popen.returncode:
            raise RtError(f"{process.name} exited with status {process.popen.returncode}: {printed.strip()[-300:]}")
        if own_binary:
            tally.add_own(printed, trip["own"], elapsed)
        else:
            tally.add_sockperf(printed, host.read(log) or "")
            folder.save("progress", {"run": index, "elapsed": int(tally.seconds), "worst_us": None})
        is_unanswered = tally.lost > 1 and not tally.samples
        is_overdue = time.monotonic() - began > 2 * run["seconds"] + GRACE_SECONDS / 2
        if own_binary or is_unanswered or is_overdue or tally.seconds >= run["seconds"]:
            break
    return {
        "command": argv,
        "status": 0,
        "elapsed": tally.seconds,
        "stopped_early": False,
        "out": printed,
        "err": "",
        "json": tally.summary(run["cpus"]),
        "trace": None,
        "witness": sampler.results(),
    }


def _follow(
    folder: Folder,
    index: int,
    run: ToolRun,
    process: ToolProcess,
    sampler: InterferenceSampler,
    load: Load | None,
    report: bool = True,
) -> float:
    """Wait for a tool to end, and return its seconds. Meanwhile sample interference, check the load, save progress."""
    pause = 0.5
    reported = 0.0
    try:
        while process.follow(pause):
            if process.elapsed > run["seconds"] + GRACE_SECONDS:
                raise RtError(f"{run['tool']} had not ended {GRACE_SECONDS} s after its time, and was stopped")
            if load:
                load.raise_if_ended()
            if run["trace"]:
                Instance(folder).go_on()
            began = time.monotonic()
            sampler.sample(process.popen.pid)
            # However many threads the host has, looking at them takes about a tenth of one housekeeping CPU.
            pause = min(max(0.5, 10 * (time.monotonic() - began)), 5)
            if report and process.elapsed > reported + _PROGRESS_SECONDS:
                reported = process.elapsed
                process.ask_for_status()
                process.follow(0.5)
                folder.save("progress", {"run": index, "elapsed": int(process.elapsed), "worst_us": process.worst_us})
        process.follow(0.5)
        if load:
            load.raise_if_ended()
        return process.elapsed
    finally:
        process.end()
