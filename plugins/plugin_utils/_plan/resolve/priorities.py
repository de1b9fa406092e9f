"""The real-time priorities of the kernel's own threads, below which a workload has to stay."""

from __future__ import annotations

import re

from ..._options import SPECS, refuse
from ..model import BaseInputs

# The kernel's own, for the threads that handle interrupts.
IRQ_PRIORITY = 50


def thread_priorities(inputs: BaseInputs) -> dict[str, int]:
    """Return the FIFO priority for each kernel thread's name: the inventory's over our defaults, without any 0."""
    variable = "rt_scheduler_thread_priorities"
    priorities = {}
    for name, priority in {**SPECS[variable]["default"], **inputs.options[variable]}.items():
        if not re.fullmatch(r"[\w-]+", str(name)) or not re.fullmatch(r"\d\d?", str(priority).strip()):
            raise refuse(
                f"{variable}.{name}",
                priority,
                "give a thread's name without /CPU, and 1 to 99, or 0 to leave it alone.",
            )
        priorities[str(name)] = int(priority)
    return {name: priority for name, priority in priorities.items() if priority}
