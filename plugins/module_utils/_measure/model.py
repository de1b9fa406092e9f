"""What the controller asks a host to measure, and what the host reports of each run."""

from __future__ import annotations

from typing import Any, TypedDict

from .tools.result import ToolRun

# How long a tool may overrun its time.
GRACE_SECONDS = 120


class WantedLoad(TypedDict, total=False):
    command: list[str]
    # Empty for all CPUs that are not isolated.
    cpus: list[int]
    priority: int
    # How long to let it run before a measurement begins.
    settle_seconds: int


class Job(TypedDict, total=False):
    # Empty where the host only runs loads for another host's measurement.
    runs: list[ToolRun]
    # By scenario, or by a server's name.
    loads: dict[str, WantedLoad]
    # The package of each program that is needed.
    needs: dict[str, str]
    # The digest of each program that the user brings, by tool.
    binaries: dict[str, str]
    # The digests of the engine and the stored plans. A job is resumed only if they are the same.
    tuning: list[Any]
    allow_busy: bool
    deadline_seconds: int
    # For a job without runs: how long its loads run, and a peer's address and the CPUs that its servers take.
    load_seconds: int
    address: str
    claims: list[int]


class Interference(TypedDict):
    interrupts: list[Any]
    threads: list[dict[str, Any]]
    smis: int | None


class RawRun(TypedDict, total=False):
    """A finished run, as the host reports it."""

    command: list[str]
    load: list[str] | None
    priority: int
    status: int
    elapsed: float
    stopped_early: bool
    # The tool's standard output, standard error and result file.
    out: str
    err: str
    json: str
    # The name of the file that holds a kernel trace.
    trace: str | None
    version: str | None
    witness: Interference
