"""What verify runs: every tool under every scenario."""

from __future__ import annotations

import math
from collections.abc import Iterable
from itertools import product
from typing import Any

from ...module_utils._errors import RtError
from ...module_utils._measure.folder import GRACE_SECONDS
from ...module_utils._measure.tools import custom
from ...module_utils._measure.tools.result import ToolRun
from ...module_utils._measure.tools.table import TOOLS
from .._options import Options, refuse, within
from .._plan.distributions import MEASURING_TOOLS
from .._plan.input.commands import pattern_with_group, words, words_with_placeholders
from .._plan.input.cpu_lists import read_cpus
from .._plan.input.durations import parse_duration
from .._plan.model import Inputs
from . import peer
from .limits import Limits, search_seconds

Job = dict[str, Any]
IDLE = "idle"
# {workers} becomes the number of CPUs that the load runs on.
_LOADS = {
    "cpu": "stress-ng --cpu {workers}",
    "memory": "stress-ng --vm 2 --vm-bytes 20%",
    "disk": "stress-ng --hdd 1 --hdd-bytes 256M --hdd-opts fsync",
    "hackbench": "hackbench --groups {workers} --loops 2000000000",
}
_TRACERS = {"ftrace": "trace-cmd", "lttng": "lttng"}
_MOST_RUNS = 100


def _isolated_cpus_of_services(inputs: Inputs) -> set[int]:
    return {cpu for service in inputs.services.values() for cpu in service.cpus & inputs.cpus.isolated}


def cpus_left_to_services(inputs: Inputs) -> set[int]:
    """Return the isolated CPUs that are not measured because rt_workload_services has them.

    Empty if the inventory says how to measure these CPUs, or if no other CPU is free.
    """
    options = inputs.options
    taken = _isolated_cpus_of_services(inputs)
    is_settled = (
        options["rt_verify_cpus"] is not None or options["rt_verify_allow_busy"] or options["rt_verify_before_tasks"]
    )
    is_none_free = _measurable_cpus(inputs) <= inputs.cpus.with_siblings(taken)
    return set() if is_settled or options["rt_verify_from"] or is_none_free else taken


def _measurable_cpus(inputs: Inputs) -> frozenset[int]:
    """Return the CPUs that could be measured: not reserved, a vCPU's or a pod's, nor on a core with such work."""
    layout = inputs.cpus
    pinned = [one for one in inputs.virtualisation["running"].values() if not layout.usable <= set(one["vcpu_cpus"])]
    vcpu_cpus = {cpu for domain in pinned for cpu in domain["vcpu_cpus"]}
    sensitive = layout.reserved.union(vcpu_cpus & layout.isolated, *(domain["realtime_cpus"] for domain in pinned))
    return (layout.isolated or layout.usable) - vcpu_cpus - layout.with_siblings(sensitive | inputs.pod_cpus)


def measured_cpus(inputs: Inputs) -> list[int]:
    """Return the CPUs to measure: rt_verify_cpus, or else the isolated CPUs that no guest, pod or service uses."""
    reserved = inputs.cpus.reserved
    given = inputs.options["rt_verify_cpus"]
    if given is not None:
        cpus = set(inputs.cpus.read("rt_verify_cpus", given))
        if cpus & reserved:
            raise refuse(
                "rt_verify_cpus", given, "some of these are in rt_reserved, which is never measured. Leave them out."
            )
        if cpus & inputs.pod_cpus and not inputs.options["rt_verify_from"]:
            raise refuse("rt_verify_cpus", given, "a pod has some of these to itself. Leave them out, or unset this.")
        return sorted(cpus)
    services = _isolated_cpus_of_services(inputs)
    # Tasks that run before the measurement are there to stop the services, and a given output was measured elsewhere.
    is_disturbed = not (inputs.options["rt_verify_before_tasks"] or inputs.options["rt_verify_from"])
    siblings = inputs.cpus.with_siblings(services) - services if is_disturbed else set()
    return sorted(_measurable_cpus(inputs) - cpus_left_to_services(inputs) - siblings)


def _plan_loads(options: Options, scenarios: list[str], cpus: list[int], seconds: int, address: str) -> dict[str, Any]:
    """Return the load's command and CPUs for each scenario but idle."""
    own = {str(name).lower(): command for name, command in options["rt_verify_loads"].items()}
    loads: dict[str, Any] = {}
    for name in scenarios:
        if name in own:
            command = words(f"rt_verify_loads.{name}", own[name])
            if not command or name == IDLE:
                raise refuse(f"rt_verify_loads.{name}", own[name], "give a command, under another name than idle.")
        elif name in _LOADS:
            # stress-ng would otherwise stop after a day.
            command = _LOADS[name].split() + (["--timeout", str(seconds)] if name != "hackbench" else [])
        elif name in peer.TRAFFIC:
            loads[name] = {**peer.traffic_load(options, name, address), "cpus": cpus}
            continue
        elif name == IDLE:
            continue
        else:
            choices = ", ".join([IDLE, *_LOADS, *peer.TRAFFIC, *own])
            raise refuse("rt_verify_scenarios", name, f"choose from {choices}, or add it to rt_verify_loads.")
        loads[name] = {"command": command, "cpus": cpus}
    return loads


def _custom_arguments(options: Options) -> list[str]:
    """Check rt_verify_custom, and return the arguments for the user's binary."""
    own = options["rt_verify_custom"]
    if not own or bool(own["pattern"]) == bool(own["json_key"]):
        raise RtError("rt_verify_custom: the tool custom needs a binary, and either a pattern or a json_key.")
    if own["pattern"]:
        pattern_with_group("rt_verify_custom.pattern", own["pattern"])
    return words_with_placeholders("rt_verify_custom.arguments", own["arguments"], custom.PLACEHOLDERS)


def _plan_runs(inputs: Inputs, limits: Limits, scenarios: list[str]) -> list[ToolRun]:
    """Return a run for each tool under each scenario."""
    options = inputs.options
    cpus = measured_cpus(inputs)
    trace = options["rt_verify_trace"].replace("none", "")
    if trace and not any(limit and TOOLS[tool].can_trace for tool, limit in limits.by_tool.items()):
        tracing = " or ".join(name for name, tool in TOOLS.items() if tool.can_trace)
        problem = f"a trace ends at {tracing}'s first excess, so it needs that tool and a limit."
        raise refuse("rt_verify_trace", trace, problem)
    highest_percentile_us = max(limits.by_percentile.values(), default=0)
    interval_us = options["rt_verify_interval_us"]
    runs = []
    for scenario, (name, limit) in product(scenarios, limits.by_tool.items()):
        tool = TOOLS[name]
        traced = trace if tool.can_trace else ""
        stops = tool.stop_mark and (traced or options["rt_verify_stop_on_excess"])
        run = ToolRun(
            tool=name,
            scenario=scenario,
            cpus=cpus,
            housekeeping=sorted(inputs.cpus.housekeeping),
            seconds=parse_duration("rt_verify_duration", options["rt_verify_duration"]),
            priority=within("rt_verify_priority", options["rt_verify_priority"], low=1, high=99),
            interval_us=within("rt_verify_interval_us", interval_us, low=tool.shortest_interval_us, high=10**6),
            histogram_us=int(min(max(2 * (limit or 5000), 2 * highest_percentile_us, 400), 20000)),
            stop_us=max(math.floor(limit), 1) if stops and limit else None,
            trace=traced,
            arguments=_custom_arguments(options) if name == custom.NAME else [],
            trip={},
        )
        runs.append(run)
    return runs


def scenarios_of(options: Options) -> list[str]:
    """Return the names in rt_verify_scenarios, in lower case and without repeats."""
    return list(dict.fromkeys(name.strip().lower() for name in options["rt_verify_scenarios"]))


def needs_peer(options: Options) -> bool:
    """Tell whether the measurement needs a second host, for a round trip or for traffic."""
    traffic = set(peer.TRAFFIC) - {str(name).lower() for name in options["rt_verify_loads"]}
    has_round_trip = any(TOOLS[tool].is_round_trip for tool in options["rt_verify_tools"])
    return has_round_trip or bool(traffic.intersection(scenarios_of(options)))


def _packages_of(programs: Iterable[str]) -> dict[str, str]:
    return {program: MEASURING_TOOLS[program] for program in programs if program in MEASURING_TOOLS}


def _job_of_loads(loads: dict[str, Any], seconds: int) -> Job:
    """Return the job of a peer or a hypervisor, which only runs loads for `seconds`."""
    deadline = seconds + GRACE_SECONDS
    needs = _packages_of(load["command"][0] for load in loads.values())
    return {"runs": [], "loads": loads, "needs": needs, "load_seconds": seconds, "deadline_seconds": deadline}


def _helper_seconds(options: Options, deadline: int) -> int:
    """Return how long a helper host's job lasts: beyond the measurement and its second run, however late they start."""
    return deadline + search_seconds(options) + 7 * GRACE_SECONDS


def watch_job(options: Options, what: dict[str, Any], *, deadline: int, over_us: float | None) -> Job:
    """Return a hypervisor's job that counts the waits of the vCPUs in `what`, or traces the ones over `over_us`."""
    return {**_job_of_loads({}, _helper_seconds(options, deadline)), "watch": {**what, "over_us": over_us}}


def plan_measurement(
    inputs: Inputs, limits: Limits, binaries: dict[str, str], address: str
) -> tuple[Job, dict[str, Job]]:
    """Return the host's job, and any for its "hypervisor" and "peer". `binaries` has the user's programs' digests."""
    options = inputs.options
    scenarios = scenarios_of(inputs.options)
    if not 0 < len(scenarios) * len(limits.by_tool) <= _MOST_RUNS:
        raise RtError(f"rt_verify_tools and rt_verify_scenarios must make from 1 to {_MOST_RUNS} runs together.")
    runs = [
        peer.as_round_trip(inputs, run, address) if TOOLS[run["tool"]].is_round_trip else run
        for run in _plan_runs(inputs, limits, scenarios)
    ]
    # A round trip pauses between its slices, and starts again after a loss.
    deadline = sum(run["seconds"] * (2 if run["trip"] else 1) + 2 * GRACE_SECONDS for run in runs)
    elsewhere = options["rt_verify_load_on"] == "hypervisor"
    given = options["rt_verify_load_cpus"]
    if given is not None and elsewhere:
        # A name would stand for the hypervisor's CPUs, which the guest's plan does not know.
        cpus = sorted(set(read_cpus("rt_verify_load_cpus", given, range(8192), names={})))
    elif given is not None:
        cpus = sorted(set(inputs.cpus.read("rt_verify_load_cpus", given)))
    else:
        cpus = [] if elsewhere else sorted(inputs.cpus.housekeeping)
    seconds = _helper_seconds(options, deadline)
    helpers: dict[str, Job] = {}
    loads = _plan_loads(options, scenarios, cpus=cpus, seconds=seconds + GRACE_SECONDS, address=address)
    if address:
        servers = peer.servers(options, scenarios, address=address, seconds=seconds)
        claims = [cpu for server in servers.values() for cpu in server["cpus"]]
        helpers["peer"] = {
            **_job_of_loads(servers, seconds),
            "address": address,
            "claims": claims,
            "binaries": binaries,
        }
    if elsewhere and loads:
        if len(scenarios) > 1 or scenarios[0] in peer.TRAFFIC:
            problem = "a load on the hypervisor lasts for the whole measurement, and cannot be traffic."
            advice = "Run one scenario at a time, each with its rt_verify_label."
            raise refuse("rt_verify_scenarios", scenarios, f"{problem} {advice}")
        helpers["hypervisor"] = _job_of_loads(loads, seconds)
        loads = {}
    needs = {TOOLS[tool].program: TOOLS[tool].package for tool in limits.by_tool if tool not in binaries}
    programs = [_TRACERS.get(options["rt_verify_trace"], ""), *(load["command"][0] for load in loads.values())]
    job = {
        "runs": runs,
        "binaries": binaries,
        "allow_busy": options["rt_verify_allow_busy"],
        "deadline_seconds": deadline,
        "loads": loads,
        "needs": {**needs, **_packages_of(programs)},
    }
    return job, helpers
