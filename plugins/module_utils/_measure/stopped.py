"""Finding the spike at the end of a trace, for a tool that stops at its first excess."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from heapq import merge
from statistics import median

from .._errors import RtError
from .._machine.host import Host
from .tools import parsing
from .tools.result import ToolRun, on_cpus
from .trace.events import TraceEvent, unbroken_runs
from .trace.instance import Instance
from .trace.model import Spike
from .trace.spikes import describe
from .trace.waits import Wait, due_time, stretches_of, waits_in

# One thread's end stops the trace of all, so the worst CPU's spike can be cut short where another's is whole.
_MOST_CPUS_TRIED = 3
# Of all other CPUs together. An event takes about half a KiB of memory.
_MOST_EVENTS = 200_000


def spike_at_stop(instance: Instance, run: ToolRun, output: str, usual_us: float = 0) -> Spike | None:
    """Return the spike at which a tool with this output has stopped, or None if the trace does not hold it."""
    instance.stop()
    threads = []
    with suppress(RtError):
        evidence = parsing.parse(run["tool"], output)
        threads = evidence["threads"] if evidence["cpus"] else on_cpus(evidence["threads"], run["cpus"])
    late = sorted(
        ((one["max_us"], one["cpu"]) for one in threads if one["max_us"] > (run["stop_us"] or 0)), reverse=True
    )
    # The other measured CPUs hold many events, and seldom one about this CPU.
    unmeasured = [cpu for cpu in instance.cpus() if late and cpu not in run["cpus"]]
    others = [instance.recorded(cpu)[-_MOST_EVENTS // len(unmeasured) :] for cpu in unmeasured]
    spikes = []
    for us, cpu in late[:_MOST_CPUS_TRIED]:
        events = list(merge(*others, instance.recorded(cpu or 0), key=lambda event: event.time))
        if spike := last_wake_up(instance.host, events, cpu or 0, tool=run["tool"], us=us, usual_us=usual_us):
            spikes.append(spike)
            if spike["parts"][-1]["kind"] != "unknown":
                break
    return max(spikes, key=_known_us, default=None)


def _known_us(spike: Spike) -> float:
    return sum(part["us"] for part in spike["parts"] if part["kind"] != "unknown")


def last_wake_up(
    host: Host, events: Sequence[TraceEvent], cpu: int, *, tool: str, us: float, usual_us: float
) -> Spike | None:
    """Return the tool's last wake-up on a CPU, which was `us` late, or None if the events do not hold it."""
    *_earlier, run = unbroken_runs(events, cpu)
    stretches = stretches_of(run, cpu)
    # The tool's first thread only waits for the others.
    threads = {one.task.id for one in run if one.task.name == tool and one.process != one.task.id and one.cpu == cpu}
    own = [one for one in stretches if one.task.id in threads]
    if not own:
        return None
    timers = [(one.task.id, due) for one in own if (due := due_time(one)) is not None]
    # After a long spike, the buffer may no longer hold the timer, and only the end is known.
    thread, start = timers[-1] if timers else (own[0].task.id, own[0].opening.time - round(us))
    wait = Wait(thread, start, start + round(us))
    if any(one.name == "sched_process_exit" and one.task.id == thread and one.time < wait.end - 1 for one in run):
        return None
    earlier = [one.us for one in waits_in(stretches, threads) if one.end <= start]
    return describe(host, events, stretches, wait, usual_us=max(usual_us, median(earlier or [0])))
