"""`make bench-fair-server`: how long Linux 6.12 pauses a polling FIFO task. The last line printed is JSON."""

import json
import shlex
from pathlib import Path

from lab import counted, vms

from . import machine
from .setups import SETUPS

NAME = "trixie"
STARVE = f"python3 -c {shlex.quote((Path(__file__).parent / 'files/starve.py').read_text())}"
KNOB = "/sys/kernel/debug/sched/fair_server/cpu1/runtime"


def pauses():
    """Writing the knob also forgives what the case before has overrun."""
    ours = int(vms.sh(NAME, f"cat {KNOB}"))
    return {
        f"{runtime // 1000} us, {case}": json.loads(vms.sh(NAME, f"echo {runtime} > {KNOB}; {STARVE} {case}"))
        for runtime in (50_000_000, ours)
        for case in ("kworker", "busy")
    }


if __name__ == "__main__":
    with machine.prepared(NAME, SETUPS["standard"]), counted.running(NAME):
        print(counted.CAVEAT, json.dumps(pauses()), sep="\n")
