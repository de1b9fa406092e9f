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
from .launch import launch
from .tools.cyclictest import STATUS_LINE
from .tools.parsing import OUTPUT_LIMIT_MIB

_STATUS_FRAME = re.compile(rb"#-+\n# cyclictest current status:\n(.*?)#-+\n", re.DOTALL)


class ToolProcess:
    def __init__(self, folder: Folder, argv: list[str], cpus: set[int], priority: int = 0) -> None:
        """Before rt-tests 2.4 a tool cannot leave the CPUs that it inherits, so it is given `cpus` from the start."""
        self.name = os.path.basename(argv[0])
        self.worst_us: int | None = None
        self.started = time.monotonic()
        try:
            self.process = launch(folder, argv, cpus=cpus, priority=priority, output=subprocess.PIPE)
        except OSError as error:
            raise RtError(cannot_start(self.name, error)) from error
        self.out = bytearray()
        self.err = bytearray()
        pipes = (self.process.stdout, self.out), (self.process.stderr, self.err)
        self._open = {pipe.fileno(): kept for pipe, kept in pipes if pipe}

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.started

    def follow(self, seconds: float) -> bool:
        """Take in its output for a while. False as soon as it has ended."""
        deadline = time.monotonic() + seconds
        while self._open and (left := deadline - time.monotonic()) > 0:
            for descriptor in select.select(list(self._open), [], [], left)[0]:
                self._take(descriptor)
        if not self._open:
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(seconds)
        return self.process.poll() is None

    def _take(self, descriptor: int) -> None:
        data = os.read(descriptor, 65536)
        self._open[descriptor] += data
        if not data:
            del self._open[descriptor]
        # Status frames are read and dropped, or a run of days would pile them up.
        for frame in _STATUS_FRAME.findall(self.err) if self.name == "cyclictest" else ():
            self.worst_us = max(
                (int(line["max"]) for line in STATUS_LINE.finditer(frame.decode(errors="replace"))), default=None
            )
            self.err[:] = _STATUS_FRAME.sub(b"", self.err, count=1)
        if len(self.out) + len(self.err) > OUTPUT_LIMIT_MIB * 2**20:
            raise RtError(f"{self.name} printed more than the limit of {OUTPUT_LIMIT_MIB} MiB")

    def ask_for_status(self) -> None:
        """Have the tool print its figures so far.

        cyclictest answers SIGUSR1 from its main thread. Until it catches that signal, it would die of it.
        """
        caught = re.search(r"SigCgt:\s*(\w+)", Path(f"/proc/{self.process.pid}/status").read_text(errors="replace"))
        if self.name == "cyclictest" and caught and int(caught[1], 16) >> (signal.SIGUSR1 - 1) & 1:
            self.process.send_signal(signal.SIGUSR1)

    def stop(self) -> None:
        """End the tool. On SIGINT, the tools that use a kernel tracer switch it off."""
        for number in (signal.SIGINT, signal.SIGKILL):
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, number)
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(30)


def cannot_start(name: str, error: OSError) -> str:
    reasons = {
        errno.ENOEXEC: "it is no program for this machine's architecture",
        errno.ENOENT: "its loader or interpreter is missing here",
    }
    return f"{name} cannot be started: {reasons.get(error.errno or 0, error.strerror)}"
