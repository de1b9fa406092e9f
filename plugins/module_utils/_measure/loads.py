"""The load of a scenario."""

from __future__ import annotations

import os
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from .._errors import RtError
from .._machine.cgroups import partition_cpus
from .._machine.cpus import kernel_cpus
from .._machine.topology import CPU, online_cpus
from .folder import Folder
from .launch import launch


class Load:
    """A process that loads the machine while a tool measures.

    Also a server that another host's measurement needs. A wish has a `command`, `cpus` and perhaps a `priority`.
    """

    def __init__(self, folder: Folder, name: str, wish: dict[str, Any]) -> None:
        host = folder.host
        isolated = kernel_cpus(host.value(f"{CPU}/isolated")) | partition_cpus(host)
        cpus = set(wish["cpus"] or online_cpus(host) - isolated)
        program, *words = (word.replace("{workers}", str(len(cpus))) for word in wish["command"])
        self.name = name
        self.command = [host.locate(program.replace("{folder}", folder.path)), *words]
        # A load can print without end, so its output is not kept.
        self.process = launch(
            folder, self.command, cpus=cpus, priority=wish.get("priority", 0), output=subprocess.DEVNULL
        )

    def check(self) -> None:
        if self.process.poll() is not None:
            raise RtError(
                f"the load {self.name} ended early, with status {self.process.returncode}: {' '.join(self.command)}"
            )

    def stop(self) -> None:
        for number in (signal.SIGTERM, signal.SIGKILL):
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, number)
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(20)


@contextmanager
def loaded(folder: Folder, name: str, wish: dict[str, Any] | None) -> Iterator[Load | None]:
    load = Load(folder, name, wish) if wish else None
    try:
        if load and wish and (seconds := wish.get("settle_seconds")):
            time.sleep(seconds)
            load.check()
        yield load
    finally:
        if load:
            load.stop()
