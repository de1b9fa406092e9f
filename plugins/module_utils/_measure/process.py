"""A measuring tool while it runs."""

from __future__ import annotations

import errno
import os
import re
import select
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from .._errors import RtError
from .folder import Folder
from .launch import end_process_group, launch
from .tools.parsing import OUTPUT_LIMIT_MIB
from .tools.result import Tool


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
            raise RtError(cannot_start(self.name, error)) from error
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
        """Have the tool print its figures so far.

        SIGUSR1 is sent only once the tool catches it: before that, the signal would kill the tool.
        """
        caught = re.search(r"SigCgt:\s*(\w+)", Path(f"/proc/{self.popen.pid}/status").read_text(errors="replace"))
        if self._take_status and caught and int(caught[1], 16) >> (signal.SIGUSR1 - 1) & 1:
            self.popen.send_signal(signal.SIGUSR1)

    def stop(self) -> None:
        """End the tool. On SIGINT, the tools that use a kernel tracer switch it off."""
        end_process_group(self.popen, signal.SIGINT, 30)


def cannot_start(name: str, error: OSError) -> str:
    """Return the message that says why a program could not be executed."""
    reasons = {
        errno.ENOEXEC: "it is no program for this machine's architecture",
        errno.ENOENT: "its loader or interpreter is missing here",
    }
    return f"{name} cannot be started: {reasons.get(error.errno or 0, error.strerror)}"
