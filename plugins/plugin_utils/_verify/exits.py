"""What a hypervisor has seen of a measured guest, and the guest's exits as a report gives them."""

from __future__ import annotations

from typing import Any, TypedDict

from ...module_utils._measure.tools.table import TOOLS


class HypervisorView(TypedDict):
    host: str
    # The `total` of the measured vCPUs, in the `seconds` from before the first gated run until after the last.
    exits: dict[str, float] | None
    why_no_exits: str
    # For the gated runs, of each measured vCPU: `vcpu`, the hypervisor's `cpus` that it may use, the `threads` that
    # ran on those, and `longest_wait_us`. At least one of its waits for a CPU was that long.
    counted: list[dict[str, Any]]
    # The longest waits for a CPU during the second run. Each is a Spike, with its `vcpu`.
    waits: list[dict[str, Any]]
    # Why nothing was counted, or nothing traced.
    why: str


def exits_of(seen: HypervisorView | None, runs: list[dict[str, Any]]) -> dict[str, Any] | None:
    """Return the `exits` of latency.json, for all runs of a measurement together. None where none were counted."""
    if not seen or not seen["exits"]:
        return None
    total = seen["exits"]["total"]
    seconds = sum(run["elapsed"] for run in runs)
    samples = [thread["samples"] for run in runs for thread in run["threads"]]
    wakes = all(TOOLS[run["tool"]].periodic for run in runs) and samples and all(samples)
    return {
        "total": total,
        "per_second": round(total / seconds, 1) if seconds else None,
        "per_wakeup": round(total / sum(samples), 2) if wakes else None,
        **({"runs": len(runs)} if len(runs) > 1 else {}),
    }
