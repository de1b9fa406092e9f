"""The commands of the unit in which a latency measurement runs."""

from __future__ import annotations

from ..._machine.host import Host
from ..._measure import folder, runner, tracing


def run_measurement(host: Host, slot: str) -> None:
    """Run the measuring job that is stored in the folder named `slot`."""
    runner.run_job(folder.Folder(host, slot))


def tidy_tracing(host: Host, slot: str) -> None:
    """Undo the kernel tracing that the measuring job in the folder named `slot` has set up."""
    tracing.tidy(folder.Folder(host, slot))
