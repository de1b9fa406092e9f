"""Starting a tool or a load on its CPUs and at its priority, and ending it."""

from __future__ import annotations

import os
import signal
import subprocess
from collections.abc import Collection
from contextlib import suppress

from .._errors import RtError
from .._machine import cgroups
from .._machine.cpus import format_cpus
from .._machine.host import Host
from .folder import Folder


def is_confined(host: Host, cpus: Collection[int]) -> bool:
    """Tell whether `cpus` are all inside our cpuset partition.

    A process has to enter the partition to use them, and then has no other CPUs.
    """
    return bool(cpus) and set(cpus) <= cgroups.partition_cpus(host)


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

    try:
        return subprocess.Popen(
            argv,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            cwd=host.path(folder.path),
            start_new_session=True,
            preexec_fn=lambda: host.place_this_process(() if confined else cpus, priority),
        )
    except subprocess.SubprocessError as error:
        place_asked = f"CPU {format_cpus(cpus) or 'any'}, priority {priority}"
        raise RtError(
            f"{os.path.basename(argv[0])} cannot have its place ({place_asked}): the kernel refuses"
        ) from error


def end_process_group(process: subprocess.Popen[bytes], first_signal: int, seconds: int) -> None:
    """Send a launched process and its children `first_signal`, and SIGKILL when it ends or `seconds` have passed."""
    for number in (first_signal, signal.SIGKILL):
        with suppress(ProcessLookupError):
            os.killpg(process.pid, number)
        with suppress(subprocess.TimeoutExpired):
            process.wait(seconds)
