"""The time from sending a packet to its reply, by sockperf or the user's own program.

sockperf waits for ever for a reply that is lost, and then reports no loss. It also keeps every sample in memory. So it
runs in short slices, whose samples are added up here.
"""

from __future__ import annotations

import json
import math
import re
from collections import Counter
from typing import Any

from ..._errors import RtError
from .custom import figures
from .result import Tool, ToolRun, number

NAME = "round-trip"
SLICE_SECONDS = 10
# A reply that takes longer counts as lost. So the last second of a slice cannot be judged, and is left out.
LOST_SECONDS = 1
# sockperf leaves out its first 400 ms and its last 50 ms.
_UNLOGGED_SECONDS = 0.45
_TOTALS = re.compile(r"\[Total Run\] RunTime=([\d.]+) sec.*SentMessages=(\d+); ReceivedMessages=(\d+)")
_SAMPLE = re.compile(r"^\d+, ([\d.]+), [\d.]+, ([\d.]+)$", re.MULTILINE)


def command_arguments(run: ToolRun, _usage: str, log: str) -> list[str]:
    trip = run["trip"]
    words = ["ping-pong", "--ip", trip["address"], "--port", trip["port"], "--msg-size", trip["size"]]
    words += ["--mps", max(round(10**6 / run["interval_us"]), 1), "--time", run["seconds"] + 2 * LOST_SECONDS]
    words += ["--tos", trip["tos"], "--no-rdtsc", "--full-rtt", "--full-log", log]
    return [*map(str, words), *(["--tcp"] if trip["protocol"] == "tcp" else [])]


class Tally:
    """The running totals of round-trip times, lost packets and missed deadlines."""

    def __init__(self, deadline_us: float) -> None:
        self._deadline_us = deadline_us
        self._histogram = Counter[int]()
        self._lowest = math.inf
        self._highest = 0.0
        self._sum = 0.0
        self.samples = self.lost = self.late = 0
        # The time for which packets were going back and forth.
        self.seconds = 0.0
        self._stops_at_a_loss = False

    def add(self, us: float) -> None:
        """Count one round trip that took `us` microseconds."""
        # Three digits, rounded up, keep the histogram small and never flatter.
        step = 10 ** max(len(str(int(us))) - 3, 0)
        self._histogram[math.ceil(us / step) * step] += 1
        self._lowest = min(self._lowest, us)
        self._highest = max(self._highest, us)
        self._sum += us
        self.samples += 1
        self.late += us > self._deadline_us

    def add_sockperf(self, printed: str, log: str) -> None:
        """Count the round trips and any loss of one sockperf slice, from its output and its log of samples."""
        self._stops_at_a_loss = True
        if "No messages were received" in printed:
            self.lost += 1
            return
        totals = _TOTALS.search(printed)
        samples = [(float(sent), float(us)) for sent, us in _SAMPLE.findall(log)]
        logged = re.search(r"\[Valid Duration\].*ReceivedMessages=(\d+)", printed)
        if not totals or len(samples) != int(logged[1] if logged else 0):
            raise RtError(f"the output of sockperf is cut off or malformed: {printed.strip()[-300:]}")
        judged = float(totals[1]) - _UNLOGGED_SECONDS - LOST_SECONDS
        span = samples[-1][0] + samples[-1][1] / 10**6 - samples[0][0] if samples else 0
        # The log also leaves out the last exchange, which the run's end may have cut short.
        slack = 2 * max((us for _sent, us in samples[-3:]), default=0) / 10**6
        self.lost += int(totals[2]) > int(totals[3]) and span + slack < judged
        self.seconds += min(span + slack, judged)
        for sent, us in samples:
            if sent - samples[0][0] <= judged:
                self.add(us)

    def add_own(self, printed: str, own: dict[str, Any], seconds: float) -> None:
        """Count the round trips and losses in the output of the user's program. `own` has the user's patterns."""
        for us in figures(own["pattern"], printed, own["unit"]):
            self.add(us)
        self.lost += sum(map(math.ceil, figures(own["lost_pattern"], printed)))
        if not re.search(own["lost_pattern"], printed, re.MULTILINE):
            raise RtError(
                "your round-trip program did not say how many packets were lost, so its output may be cut off"
            )
        self.seconds += seconds

    def summary(self, cpus: list[int]) -> str:
        """Return the totals as JSON text. Raises if no reply came at all."""
        if not self.samples:
            raise RtError("no reply came from the peer. Check its address, the link and its firewall")
        thread = {
            "cpu": cpus[0] if len(cpus) == 1 else None,
            "min_us": number(self._lowest),
            "avg_us": number(self._sum / self.samples),
            "max_us": number(self._highest),
            "samples": self.samples,
            "histogram": {str(us): count for us, count in sorted(self._histogram.items())},
        }
        summary = {
            "tool": NAME,
            "max_us": thread["max_us"],
            "threads": [thread],
            "lost": self.lost,
            "lost_is_lower_bound": bool(self.lost) and self._stops_at_a_loss,
            "missed": self.late + self.lost,
            "deadline_us": self._deadline_us,
            "seconds": round(self.seconds, 1),
        }
        return json.dumps(summary)


TOOL = Tool(
    program="sockperf",
    package="sockperf",
    help_arguments=None,
    arguments=command_arguments,
    periodic=True,
    is_round_trip=True,
    binary_variable="rt_verify_round_trip.custom.binary",
)
