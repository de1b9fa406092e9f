"""The processes of a measurement, tools and loads: starting them on their CPUs, following them and ending them."""

from __future__ import annotations

import errno
import os
import re
import select
import signal
import subprocess
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from .._errors import RtError
from .._machine import cgroups
from .._machine.cpus import format_cpus
from .._machine.host import Host
from .._machine.kernel import isolated_by_kernel
from .._machine.topology import online_cpus
from .folder import Folder
from .tools.parsing import OUTPUT_LIMIT_MIB
from .tools.result import Tool


def is_confined(host: Host, cpus: Collection[int]) -> bool:
    """Tell whether `cpus` all lie in our cpuset partition. A process that enters it has no other CPUs."""
    return bool(cpus) and set(cpus) <= cgroups.partition_cpus(host)


def unisolated_cpus(host: Host) -> set[int]:
    """Return the online CPUs that neither the kernel nor our cpuset partition isolates."""
    return online_cpus(host) - isolated_by_kernel(host) - cgroups.partition_cpus(host)


def launch(
    folder: Folder, argv: list[str], cpus: Collection[int], priority: int, output: int
) -> subprocess.Popen[bytes]:
    """Start a tool or a load. With no `cpus` it inherits our CPUs, and with priority 0 it has the normal policy."""
    host = folder.host
    confined = is_confined(host, cpus) and host.can_start_units()
    if confined:
        # A scope keeps the process's id, and this one ends with the runner's own unit.
        own_unit = os.path.basename(host.value("/proc/self/cgroup") or "")
        scope = ["--scope", "--quiet", "--collect", f"--slice={cgroups.SLICE}", f"--property=BindsTo={own_unit}"]
        scope.append(f"--unit=quietcore-measure-{os.urandom(4).hex()}")
        argv = [host.locate("systemd-run"), *scope, "--", host.locate("taskset"), "-c", format_cpus(cpus), *argv]

    def prepare() -> None:
        # Where we were started in a shell's background, the tool would inherit that SIGINT is ignored.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        host.place_this_process(() if confined else cpus, priority)

    try:
        return subprocess.Popen(
            argv,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            cwd=host.path(folder.path),
            start_new_session=True,
            preexec_fn=prepare,
        )
    except subprocess.SubprocessError as error:
        place = f"CPU {format_cpus(cpus) or 'any'}, priority {priority}"
        raise RtError(f"{os.path.basename(argv[0])} cannot have its place ({place}): the kernel refuses") from error


def end_process_group(process: subprocess.Popen[bytes], first_signal: int, seconds: int) -> None:
    """Send a launched process and its children `first_signal`, and SIGKILL when it ends or `seconds` have passed."""
    for number in (first_signal, signal.SIGKILL):
        with suppress(ProcessLookupError):
            os.killpg(process.pid, number)
        with suppress(subprocess.TimeoutExpired):
            process.wait(seconds)


class Load:
    """A process that loads the machine while a tool measures, or a server for another host's measurement."""

    def __init__(self, folder: Folder, name: str, wanted: dict[str, Any]) -> None:
        host = folder.host
        cpus = set(wanted["cpus"] or unisolated_cpus(host))
        program, *words = (word.replace("{workers}", str(len(cpus))) for word in wanted["command"])
        self.name = name
        self.command = [host.locate(program.replace("{folder}", folder.path)), *words]
        # A load can print without end, so its output is not kept.
        self.process = launch(
            folder, self.command, cpus=cpus, priority=wanted.get("priority", 0), output=subprocess.DEVNULL
        )

    def raise_if_ended(self) -> None:
        if self.process.poll() is not None:
            raise RtError(
                f"the load {self.name} ended early, with status {self.process.returncode}: {' '.join(self.command)}"
            )


@contextmanager
def running_load(folder: Folder, name: str, wanted: dict[str, Any] | None) -> Iterator[Load | None]:
    """Keep a load running for the length of the block. Yields None if no load is wanted."""
    if not wanted:
        yield None
        return
    load = Load(folder, name, wanted)
    try:
        if seconds := wanted.get("settle_seconds"):
            time.sleep(seconds)
            load.raise_if_ended()
        yield load
    finally:
        end_process_group(load.process, signal.SIGTERM, 20)


class ToolProcess:
    def __init__(self, folder: Folder, tool: Tool, argv: list[str], cpus: set[int], priority: int = 0) -> None:
        """Start a tool on `cpus`. Before rt-tests 2.4, a tool cannot leave the CPUs that it inherits."""
        self._take_status = tool.take_status
        self.name = os.path.basename(argv[0])
        self.worst_us: int | None = None
        self.started = time.monotonic()
        try:
            self.popen = launch(folder, argv, cpus=cpus, priority=priority, output=subprocess.PIPE)
        except OSError as error:
            raise RtError(why_it_cannot_start(self.name, error)) from error
        self.out = bytearray()
        self.err = bytearray()
        pipes = (self.popen.stdout, self.out), (self.popen.stderr, self.err)
        self._open = {pipe.fileno(): kept for pipe, kept in pipes if pipe}

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.started

    def follow(self, seconds: float) -> bool:
        """Collect the tool's output for up to `seconds`, and return whether the tool still runs."""
        deadline = time.monotonic() + seconds
        while self._open and (left := deadline - time.monotonic()) > 0:
            for descriptor in select.select(list(self._open), [], [], left)[0]:
                self._read_pipe(descriptor)
        if not self._open:
            with suppress(subprocess.TimeoutExpired):
                self.popen.wait(seconds)
        return self.popen.poll() is None

    def end(self) -> None:
        """End the tool. On SIGINT it switches its tracer off, but first prints its result, which can fill a pipe."""
        try:
            with suppress(ProcessLookupError):
                os.killpg(self.popen.pid, signal.SIGINT)
            deadline = time.monotonic() + 30
            while self.popen.poll() is None and time.monotonic() < deadline:
                self.follow(0.2)
        finally:
            end_process_group(self.popen, signal.SIGKILL, 30)

    def _read_pipe(self, descriptor: int) -> None:
        data = os.read(descriptor, 65536)
        self._open[descriptor] += data
        if not data:
            del self._open[descriptor]
        # Status frames are read and dropped, or a run of days would pile them up.
        if self._take_status and (worst_us := self._take_status(self.err)) is not None:
            self.worst_us = worst_us
        if len(self.out) + len(self.err) > OUTPUT_LIMIT_MIB * 2**20:
            raise RtError(f"{self.name} printed more than the limit of {OUTPUT_LIMIT_MIB} MiB")

    def ask_for_status(self) -> None:
        """Have the tool print its figures so far, once it catches SIGUSR1. Before that, the signal would kill it."""
        caught = re.search(r"SigCgt:\s*(\w+)", Path(f"/proc/{self.popen.pid}/status").read_text(errors="replace"))
        if self._take_status and caught and int(caught[1], 16) >> (signal.SIGUSR1 - 1) & 1:
            self.popen.send_signal(signal.SIGUSR1)


def why_it_cannot_start(name: str, error: OSError) -> str:
    reasons = {
        errno.ENOEXEC: "it is no program for this machine's architecture",
        errno.ENOENT: "its loader or interpreter is missing here",
    }
    return f"{name} cannot be started: {reasons.get(error.errno or 0, error.strerror)}"
