"""The part of an audit that watches the isolated CPUs."""

from __future__ import annotations

from typing import Any

from ....module_utils._errors import RtError
from ....module_utils._machine.cpus import format_cpus
from ..._options import Options, refuse, within
from ..._plan.input.durations import parse_duration
from ..._plan.model import Inputs
from ..._report.noise import noise_line, noise_on, starvation_lines
from ..session.session import Session

_LONGEST_SECONDS = 600


def watch_seconds(options: Options) -> int:
    """Return how many seconds an audit watches the isolated CPUs, from rt_audit_watch. 0 for no watch."""
    given = options["rt_audit_watch"]
    limit = options["rt_audit_max_interruptions"]
    within("rt_audit_max_interruptions", limit or 0, low=0, high=10**9)
    if given in (None, False, "", "0"):
        if limit is not None:
            raise refuse("rt_audit_max_interruptions", limit, "nothing is watched. Set rt_audit_watch, such as 5s.")
        return 0
    return parse_duration("rt_audit_watch", given, longest=_LONGEST_SECONDS)


def watch(session: Session, inputs: Inputs, seconds: int) -> dict[str, Any]:
    """Count the interruptions of each isolated CPU for some seconds, and return the counts for audit.json."""
    cpus = sorted(inputs.cpus.isolated)
    limit = session.options["rt_audit_max_interruptions"]
    if not cpus or inputs.machine["container"]:
        problem = "a container has no CPUs of its own to watch" if cpus else "no CPU is isolated, so none is watched"
        if limit is not None and not cpus:
            raise RtError(f"rt_audit_max_interruptions={limit}: {problem}. Unset it for this host.")
        session.outcome["text"]["warnings"].append(problem)
        return {"seconds": 0, "limit": limit, "cpus": [], "over": []}
    reply = session.ask("watch", cpus=cpus, housekeeping=sorted(inputs.cpus.housekeeping), seconds=seconds)
    noises = [noise_on(cpu, reply["measurement"]) for cpu in cpus]
    silent = format_cpus(one["cpu"] for one in noises if not one["interruptions"])
    session.outcome["text"]["latency"] += [
        f"watched for {seconds} s" + (f"; no interruption on CPU {silent}" if silent else ""),
        *(noise_line(one) for one in noises if one["interruptions"]),
    ]
    session.outcome["text"]["warnings"] += [line for one in noises for line in starvation_lines(one)]
    over = [one["cpu"] for one in noises if limit is not None and one["interruptions"] > limit]
    return {"seconds": seconds, "limit": limit, "cpus": noises, "over": over}
