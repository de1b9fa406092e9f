"""The load of a scenario."""

from __future__ import annotations

import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager

from .._errors import RtError
from .._machine.cgroups import partition_cpus
from .._machine.cpus import kernel_cpus
from .._machine.topology import CPU, online_cpus
from .folder import Folder
from .launch import end_process_group, launch
from .model import WantedLoad


class Load:
    """A process that loads the machine while a tool measures, or a server for another host's measurement."""

    def __init__(self, folder: Folder, name: str, wanted: WantedLoad) -> None:
        host = folder.host
        isolated = kernel_cpus(host.value(f"{CPU}/isolated")) | partition_cpus(host)
        cpus = set(wanted["cpus"] or online_cpus(host) - isolated)
        program, *words = (word.replace("{workers}", str(len(cpus))) for word in wanted["command"])
        self.name = name
        self.command = [host.locate(program.replace("{folder}", folder.path)), *words]
        # A load can print without end, so its output is not kept.
        self.process = launch(
            folder, self.command, cpus=cpus, priority=wanted.get("priority", 0), output=subprocess.DEVNULL
        )

    def check(self) -> None:
        """Raise if the load's process has already ended."""
        if self.process.poll() is not None:
            raise RtError(
                f"the load {self.name} ended early, with status {self.process.returncode}: {' '.join(self.command)}"
            )


@contextmanager
def running_load(folder: Folder, name: str, wanted: WantedLoad | None) -> Iterator[Load | None]:
    """Keep a load running for the length of the block. Yields None if no load is wanted."""
    if not wanted:
        yield None
        return
    load = Load(folder, name, wanted)
    try:
        if seconds := wanted.get("settle_seconds"):
            time.sleep(seconds)
            load.check()
        yield load
    finally:
        end_process_group(load.process, signal.SIGTERM, 20)
