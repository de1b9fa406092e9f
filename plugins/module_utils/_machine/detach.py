"""Start the engine so that it outlives the connection."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Sequence

from .cgroups import SERVICE_CPUS, SLICE
from .host import Host


def engine_words(host: Host, program: str, *words: str) -> list[str]:
    """Return the command line that runs the engine at the path `program` with these arguments."""
    return [sys.executable, "-I", host.path(program), *words, *host.engine_arguments()]


def detach(host: Host, name: str, argv: list[str], log: str, properties: Sequence[str] = ()) -> None:
    """Start a background command that logs to `log`: under systemd a transient unit, which outlives the login."""
    if host.can_start_units():
        # Outside system.slice, whose cpuset would keep a measurement off the isolated CPUs.
        properties = [*properties, f"Slice={SLICE}"] if host.value(SERVICE_CPUS) else properties
        options = (f"--property={one}" for one in (f"StandardOutput=append:{log}", *properties))
        host.run("systemd-run", "--quiet", "--collect", f"--unit=quietcore-{name}-{os.getpid()}", *options, "--", *argv)
    else:
        with open(host.path(log), "ab") as file:
            subprocess.Popen(
                argv, stdin=subprocess.DEVNULL, stdout=file, stderr=file, cwd=os.sep, start_new_session=True
            )
