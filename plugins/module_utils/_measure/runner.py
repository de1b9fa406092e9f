"""The detached process that runs the tools, one after the other, each under its scenario's load."""

from __future__ import annotations

import fcntl
import math
import os
import re
import signal
import time
from contextlib import ExitStack
from itertools import groupby
from typing import Any, NoReturn

from .._errors import RtError
from . import tracing
from .folder import Folder
from .interference import InterferenceSampler
from .launch import is_confined
from .loads import Load, loaded
from .process import ToolProcess, cannot_start
from .tools import custom, round_trip
from .tools.result import ToolRun
from .tools.table import TOOLS

GRACE_SECONDS = 120
_PROGRESS_SECONDS = 10


def _stopped(*_signal: object) -> NoReturn:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    raise RtError("the measurement was stopped before its end")


def run_job(folder: Folder) -> None:
    with open(folder.host.path(folder.alive), "w") as alive:
        fcntl.flock(alive, fcntl.LOCK_EX)
        request = folder.load("request")
        result = dict[str, Any](runs=[], fault="")
        try:
            signal.signal(signal.SIGTERM, _stopped)
            print(os.getpid(), file=alive, flush=True)
            folder.host.flush(folder.alive)
            _work(folder, request["job"], ceiling=request["priority"], done=result["runs"])
        except (RtError, OSError) as error:
            result["fault"] = str(error)
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        folder.save("result", result)


def _work(folder: Folder, job: dict[str, Any], ceiling: int | None, done: list[dict[str, Any]]) -> None:
    if not job["runs"]:
        _only_serve(folder, job)
    for scenario, runs in groupby(job["runs"], lambda run: run["scenario"]):
        with loaded(folder, scenario, job["loads"].get(scenario)) as load:
            for run in runs:
                run["priority"] = run["priority"] if ceiling is None else min(run["priority"], ceiling)
                measure = _measure_round_trip if run["tool"] == round_trip.NAME else _measure
                done.append(measure(folder, len(done), run, run["tool"] in job["binaries"], load))
                folder.save(f"run-{len(done) - 1}", done[-1])
                if done[-1]["stopped_early"]:
                    return


def _only_serve(folder: Folder, job: dict[str, Any]) -> None:
    """A hypervisor's or a peer's part in another host's measurement."""
    end = time.monotonic() + job["load_seconds"]
    with ExitStack() as stack:
        loads = [stack.enter_context(loaded(folder, name, wish)) for name, wish in job["loads"].items()]
        while time.monotonic() < end:
            for load in filter(None, loads):
                load.check()
            time.sleep(0.5)


def _command(folder: Folder, index: int, run: ToolRun, own_binary: bool) -> tuple[list[str], str | None]:
    """A tool's command, and its version where its help begins with that."""
    host = folder.host
    tool = TOOLS[run["tool"]]
    usage = ""
    program = f"{folder.path}/bin/{run['tool']}" if own_binary else tool.program
    if tool.help_arguments:
        try:
            shown = host.run(program, *tool.help_arguments, check=False, timeout=GRACE_SECONDS)
        except OSError as error:
            raise RtError(cannot_start(run["tool"], error)) from error
        usage = shown.stdout + shown.stderr
    version = re.search(r"\b(?:V|[Vv]ersion) #?(\d[\w.-]*)", usage[:400])
    arguments = tool.arguments(run, usage, host.path(f"{folder.path}/{index}.json"))
    return [host.locate(program), *arguments], version[1] if version else None


def _measure(folder: Folder, index: int, run: ToolRun, own_binary: bool, load: Load | None) -> dict[str, Any]:
    host = folder.host
    beside = run["cpus"] if is_confined(host, run["cpus"]) else run["housekeeping"]
    argv, version = _command(folder, index, run={**run, "housekeeping": beside}, own_binary=own_binary)
    cpus = {*run["cpus"], *(() if run["tool"] == custom.NAME else beside)}
    try:
        if run["trace"]:
            tracing.start(folder, run)
        if tracer := TOOLS[run["tool"]].kernel_tracer:
            tracing.confine(folder, tracer, run["cpus"])
        sampler = InterferenceSampler(host, run)
        tool = ToolProcess(folder, argv, cpus)
        try:
            _follow(folder, index, run=run, tool=tool, sampler=sampler, load=load)
        finally:
            elapsed = tool.elapsed
            tool.stop()
        spiked = b"# Break " in tool.out or (run["stop_us"] is not None and elapsed < run["seconds"])
        trace = tracing.keep(folder, run) if run["trace"] and spiked else None
    finally:
        tracing.tidy(folder)
    sampler.sample(tool.process.pid)
    return {
        "command": argv,
        "load": load.command if load else None,
        "priority": run["priority"],
        "status": tool.process.returncode,
        "elapsed": elapsed,
        "stopped_early": spiked,
        "out": tool.out.decode(errors="replace"),
        "err": tool.err.decode(errors="replace"),
        "json": host.read(f"{folder.path}/{index}.json") or "",
        "trace": trace,
        "version": version,
        "witness": sampler.results(),
    }


def _measure_round_trip(
    folder: Folder, index: int, run: ToolRun, own_binary: bool, load: Load | None
) -> dict[str, Any]:
    host = folder.host
    trip = run["trip"]
    began = time.monotonic()
    tally = round_trip.Tally(trip["deadline_us"])
    sampler = InterferenceSampler(host, run)
    log = f"{folder.path}/{index}.json"
    while True:
        left = math.ceil(run["seconds"] - tally.seconds)
        part: ToolRun = {**run, "seconds": left if own_binary else min(left, round_trip.SLICE_SECONDS)}
        argv = (
            [host.locate(f"{folder.path}/bin/{run['tool']}"), *run["arguments"]]
            if own_binary
            else _command(folder, index, run=part, own_binary=False)[0]
        )
        tool = ToolProcess(folder=folder, argv=argv, cpus=set(run["cpus"]), priority=run["priority"])
        try:
            _follow(folder, index, run=part, tool=tool, sampler=sampler, load=load, report=own_binary)
        finally:
            elapsed = tool.elapsed
            tool.stop()
        printed = (tool.out + tool.err).decode(errors="replace")
        if tool.process.returncode:
            raise RtError(f"{tool.name} exited with status {tool.process.returncode}: {printed.strip()[-300:]}")
        if own_binary:
            tally.add_own(printed, trip["own"], elapsed)
        else:
            tally.add_sockperf(printed, host.read(log) or "")
            folder.save("progress", {"run": index, "elapsed": int(tally.seconds), "worst_us": None})
        hopeless = (tally.lost > 1 and not tally.samples) or time.monotonic() - began > 2 * run[
            "seconds"
        ] + GRACE_SECONDS / 2
        if own_binary or hopeless or tally.seconds >= run["seconds"]:
            break
    return {
        "command": argv,
        "load": load.command if load else None,
        "priority": run["priority"],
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
    tool: ToolProcess,
    sampler: InterferenceSampler,
    load: Load | None,
    report: bool = True,
) -> None:
    pause = 0.5
    reported = 0.0
    while tool.follow(pause):
        if tool.elapsed > run["seconds"] + GRACE_SECONDS:
            raise RtError(f"{run['tool']} had not ended {GRACE_SECONDS} s after its time, and was stopped")
        if load:
            load.check()
        began = time.monotonic()
        sampler.sample(tool.process.pid)
        # However many threads the host has, looking at them takes about a tenth of one housekeeping CPU.
        pause = min(max(0.5, 10 * (time.monotonic() - began)), 5)
        if report and tool.elapsed > reported + _PROGRESS_SECONDS:
            reported = tool.elapsed
            tool.ask_for_status()
            tool.follow(0.5)
            folder.save("progress", {"run": index, "elapsed": int(tool.elapsed), "worst_us": tool.worst_us})
    tool.follow(0.5)
    if load:
        load.check()
