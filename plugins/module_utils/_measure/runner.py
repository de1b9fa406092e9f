"""The detached process that runs the tools, one after the other, each under its scenario's load."""

from __future__ import annotations

import fcntl
import os
import signal
import time
from contextlib import ExitStack
from itertools import groupby
from typing import Any, NoReturn

from .._errors import RtError
from .folder import Folder
from .process import running_load
from .tool_run import measure, measure_round_trip
from .tools.result import RawRun
from .tools.table import TOOLS


def _raise_on_sigterm(*_signal: object) -> NoReturn:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    raise RtError("the measurement was stopped before its end")


def run_job(folder: Folder) -> None:
    """Run the measurement job that is stored in `folder`, or the search that follows it, and save the result there."""
    # Only the end of the process closes this, so a crash's message is in the log before the job counts as ended.
    alive = os.open(folder.host.path(folder.alive), os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
    fcntl.flock(alive, fcntl.LOCK_EX)
    request = folder.load("request")
    wanted = folder.load("search")
    result = folder.load("result") if wanted else dict[str, Any](runs=[], fault="")
    try:
        signal.signal(signal.SIGTERM, _raise_on_sigterm)
        os.write(alive, f"{os.getpid()}\n".encode())
        folder.host.flush(folder.alive)
        # A passing measurement of a host needs neither of these, and does not load them.
        if wanted:
            from .search import search

            search(folder, request["job"], wanted, result["explanation"])
        elif "watch" in request["job"]:
            from .vcpus import watch

            watch(folder, request["job"], done=result["runs"])
        else:
            _run_tools(folder, request["job"], ceiling=request["priority"], done=result["runs"])
    except (RtError, OSError) as error:
        # A search adds to a finished result, and never changes it.
        if wanted:
            result["explanation"]["why"] = str(error)
        else:
            result["fault"] = str(error)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    folder.save("result", result)


def _run_tools(folder: Folder, job: dict[str, Any], ceiling: int | None, done: list[RawRun]) -> None:
    """Make each run of a job under its load, at a priority of at most `ceiling`, and add the results to `done`."""
    if not job["runs"]:
        _run_loads_only(folder, job)
    for scenario, runs in groupby(job["runs"], lambda run: run["scenario"]):
        with running_load(folder, scenario, job["loads"].get(scenario)) as load:
            for run in runs:
                run["priority"] = run["priority"] if ceiling is None else min(run["priority"], ceiling)
                run_tool = measure_round_trip if TOOLS[run["tool"]].is_round_trip else measure
                raw = run_tool(folder, len(done), run, run["tool"] in job["binaries"], load)
                done.append({**raw, "load": load.command if load else None, "priority": run["priority"]})
                folder.save(f"run-{len(done) - 1}", done[-1])
                if done[-1]["stopped_early"]:
                    return


def _run_loads_only(folder: Folder, job: dict[str, Any]) -> None:
    """Keep a job's loads running for its time, as a hypervisor or a peer in another host's measurement."""
    end = time.monotonic() + job["load_seconds"]
    with ExitStack() as stack:
        loads = [stack.enter_context(running_load(folder, name, wanted)) for name, wanted in job["loads"].items()]
        while time.monotonic() < end:
            for load in filter(None, loads):
                load.raise_if_ended()
            time.sleep(0.5)
