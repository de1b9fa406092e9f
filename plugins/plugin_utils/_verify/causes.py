"""Why a run was over its limit: the shares of a traced spike, or else counts that can account for its length."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from ...module_utils._measure.tools.result import ToolRun
from ...module_utils._measure.trace.model import Explanation, Part, Spike
from .wording import describe, printable, remedy_for

TICKS = re.compile(r"Local timer|arch_timer|riscv-timer|twd")
_MOST_LISTED = 8
# A share of a spike below this is no cause.
_CRUMB = 0.05
# Longer SMIs exist, but are too rare for a mere count to prove one.
_LONGEST_SMI_US = 5000
_TIMELINE_SLOTS = 50


class Share(NamedTuple):
    """Something that took time from a CPU. With a `host`, it took the whole vCPU, on that hypervisor."""

    part: Part
    # Empty for a hypervisor whose name is not known.
    host: str | None = None

    @property
    def kind(self) -> str:
        return self.part["kind"] if self.host is None else "hypervisor"

    @property
    def what(self) -> str:
        return describe(self.part) + ("" if self.host is None else f" on the hypervisor {self.host}".rstrip())


def _added_up(shares: list[Share]) -> list[Share]:
    """Add up the shares that name the same thing, the largest first. Each keeps the details of its longest part."""
    totals: dict[tuple[object, ...], Share] = {}
    for part, host in sorted(shares, key=lambda share: -share.part["us"]):
        key = host, *map(part.get, ("kind", "name", "unit", "irq", "sender"))
        totals.setdefault(key, Share({**part, "us": 0}, host)).part["us"] += part["us"]
    return sorted(totals.values(), key=lambda share: -share.part["us"])


def _named(shares: list[Share], spike_us: float) -> list[Share]:
    """Return the shares that explain a spike: none, unless they cover half and the first outweighs the unknown."""
    known = _added_up([share for share in shares if share.kind != "unknown"])
    named = [share for share in known if share.kind != "own" and share.part["us"] >= spike_us * _CRUMB]
    unknown_us = spike_us - sum(share.part["us"] for share in known)
    covers_half = sum(share.part["us"] for share in named) >= spike_us / 2
    return named if named and covers_half and named[0].part["us"] > unknown_us else []


def _shares_of(spike: Spike, hypervisor: Mapping[str, Any], interval_us: int) -> list[Share]:
    """Return a spike's parts in order of time. Its silent stretch is the hypervisor's, if the vCPU waited that long."""
    shares, silent = [Share(part) for part in spike["parts"]], spike["silent_us"]
    if silent < spike["us"] * _CRUMB or not shares:
        return shares
    # The silence is taken to lie in the shortest part that can hold it.
    spare = [share.part["us"] - silent for share in shares]
    index = spare.index(min(spare, key=lambda us: (us < 0, abs(us))))
    held = shares[index].part
    # A wait that may be another vCPU's explains only what the guest's own trace does not.
    vcpus = (spike["cpu"], None) if held["kind"] in ("stall", "unknown") else (spike["cpu"],)
    # The wait may have begun before the timer was due. The two hosts' clocks may disagree, so only lengths count.
    fitting = [wait for wait in hypervisor.get("waits", ()) if 0.8 * silent <= wait["us"] <= 1.2 * silent + interval_us]
    if not (waits := [wait for wait in fitting if wait["vcpu"] in vcpus]):
        return shares
    wait = min(waits, key=lambda one: abs(one["us"] - silent))
    lost = min(silent, held["us"], wait["us"])
    taker = next(iter(_named(list(map(Share, wait["parts"])), wait["us"])), Share(_part("unknown", wait["us"])))
    shares[index : index + 1] = [
        Share({**taker.part, "start_us": held["start_us"], "us": lost}, hypervisor["host"]),
        Share({**held, "start_us": held["start_us"] + lost, "us": held["us"] - lost}),
    ]
    return [share for share in shares if share.part["us"]]


def _timeline(shares: list[Share], spike_us: float) -> list[dict[str, Any]]:
    """Return the report's timeline. Like parts that begin close together are joined, so a storm stays short."""
    entries: dict[tuple[int, str], dict[str, Any]] = {}
    for share in shares:
        start = share.part["start_us"]
        blank = {"start_us": round(start, 1), "us": 0, "kind": share.kind, "what": share.what}
        entries.setdefault((int(start / spike_us * _TIMELINE_SLOTS), share.what), blank)["us"] += share.part["us"]
    return [{**entry, "us": round(entry["us"], 1)} for entry in entries.values()]


def _part(kind: Any, us: float) -> Part:
    return {"start_us": 0, "us": us, "kind": kind, "name": ""}


def _counted(
    run: ToolRun, entry: dict[str, Any], cpu: int | None, witness: Mapping[str, Any], hypervisor: Mapping[str, Any]
) -> Iterator[Share]:
    """Yield what was counted in the gated run and can account for the length of its worst spike, on `cpu`."""
    worst, interval = entry["max_us"], 0 if run["tool"] == "oslat" else run["interval_us"]

    def fits(us: float) -> bool:
        # Anything much longer would have made a longer spike.
        return bool(worst / 2 <= us <= 2 * worst + interval)

    def turns(threads: list[dict[str, Any]]) -> list[Part]:
        # A run that 2.0.0 made has no turns.
        fitting = sorted((one for one in threads if fits(one.get("turn_us", 0))), key=lambda one: -one["turn_us"])
        return [
            _part("thread", min(one["turn_us"], worst))
            | {"name": one["name"], "policy": one["policy"], "priority": one["priority"], "unit": one["unit"]}
            for one in fitting
        ]

    vcpus = [one for one in hypervisor.get("counted", ()) if one["vcpu"] == cpu]
    for vcpu in (one for one in vcpus if fits(one["longest_wait_us"])):
        for part in turns(vcpu["threads"]) or [_part("unknown", min(vcpu["longest_wait_us"], worst))]:
            yield Share(part, hypervisor["host"])
    if run["tool"] != "hwlatdetect":
        priority = 1 if run["tool"] == "oslat" else entry["priority"]
        here = [one for one in witness["threads"] if one["cpu"] == cpu]
        yield from map(
            Share, turns([one for one in here if one["policy"] == "deadline" or one["priority"] >= priority])
        )
    # An SMI stops every CPU.
    is_everywhere = all(thread["max_us"] >= worst / 2 for thread in entry["threads"])
    if witness["smis"] and worst <= _LONGEST_SMI_US and is_everywhere:
        yield Share(_part("smi", worst))
    for steal in (one for one in witness.get("steal", ()) if one["cpu"] == cpu and fits(one["us"]) and not vcpus):
        yield Share(_part("unknown", min(steal["us"], worst)), "")


def _cause(share: Share, cpu: int | None, evidence: str, machine: Mapping[str, Any]) -> dict[str, Any]:
    """Return a share as one of a report's `causes`."""
    part = share.part
    if share.host is None:
        remedy = remedy_for(part, is_virtual=machine["virtual"], lacks_rt=machine["kernel"]["realtime"] is False)
    elif part["kind"] == "unknown":
        remedy = remedy_for(_part("stall", 0), is_virtual=True)
    else:
        remedy = f"on {share.host}, {remedy_for(part).replace('this CPU', 'the CPU of that vCPU')}"
    return {
        **{"cpu": cpu, "kind": share.kind, "what": share.what, "remedy": remedy},
        **{"us": round(part["us"], 1), "evidence": evidence, "host": share.host or None},
        **{key: printable(str(part.get(key, ""))) or None for key in ("name", "unit", "sender")},
    }


def _how_it_ended(search: Explanation | None, spike: Spike | None, worst_us: float) -> str:
    """Say what the search for a spike found, as a sentence without its full stop."""
    if spike:
        shorter = f", much shorter than the gated {worst_us} us" if spike["us"] < worst_us / 2 else ""
        return f"A spike of {spike['us']:.0f} us was traced on CPU {spike['cpu']}{shorter}"
    if not search:
        return "No spike of this run was traced"
    if search["why"]:
        return f"No spike could be traced: {printable(search['why']).rstrip('.')}"
    return f"No spike came again in {search['seconds']:.0f} s of tracing"


def explain(measurement: Mapping[str, Any], index: int, entry: dict[str, Any]) -> dict[str, Any]:
    """Return the report's `causes`, `spike` and `explanation` for the run with this index, which is over a limit."""
    run, raw = measurement["job"]["runs"][index], measurement["result"]["runs"][index]
    hypervisor = measurement.get("hypervisor") or {}
    machine = measurement["header"]["machine"]
    machine = {**machine, "virtual": machine["virtual"] or bool(hypervisor)}
    search = measurement["result"].get("explanation")
    search = search if search and search["run"] == index else None
    spike: Any = raw.get("spike") or (search and search["spike"])
    worst = entry["max_us"]
    cpu = next((thread["cpu"] for thread in entry["threads"] if thread["max_us"] == worst), None)
    # The waits are those of the second run.
    shares = _shares_of(spike, hypervisor if search else {}, run["interval_us"]) if spike else []
    # For a failed percentile, the search was for a latency of that length.
    sought = measurement["search"]["worst_us"] if search and "search" in measurement else worst
    # A far shorter spike proves nothing about the gated one.
    named = _named(shares, spike["us"]) if spike and spike["us"] >= sought / 5 else []
    causes = [_cause(share, spike["cpu"], "trace", machine) for share in named]
    # What fails a percentile need not be what made the maximum.
    if (not causes or spike["us"] < sought / 2) and worst > (entry["limit_us"] or worst):
        counted = _counted(run, entry, cpu, raw["witness"], hypervisor)
        causes = [_cause(share, cpu, "counts", machine) for share in counted] or causes
    ending = _how_it_ended(search, spike, sought)
    if run["tool"] == "hwlatdetect":
        ending = "hwlatdetect samples with interrupts off, so no thread or device can have taken this time"
        causes = causes or [_cause(Share(_part("stall", worst)), cpu, "trace", machine)]
    if hypervisor.get("why"):
        ending += f". On the hypervisor {hypervisor['host']}: {printable(hypervisor['why']).rstrip('.')}"
    doubt = ". The cause was not found" if not causes else ". Counts are no proof" * (causes[0]["evidence"] == "counts")
    return {
        "causes": causes[:_MOST_LISTED],
        "spike": spike and {"cpu": spike["cpu"], "us": spike["us"], "timeline": _timeline(shares, spike["us"])},
        "explanation": f"{ending}{doubt}.",
    }


def disturbances_on(cpu: int, witness: Mapping[str, Any], own_wakeups: int) -> list[dict[str, Any]]:
    """Return the busiest threads and the commonest interrupts of a CPU during a run. They need not be causes."""
    threads = [
        ("thread", f"thread {one['name']} ({one['policy']} {one['priority']}) ran for {one['us'] / 1000:.1f} ms")
        for one in witness["threads"]
        if one["cpu"] == cpu and one["us"]
    ]
    interrupts = []
    for one in sorted((one for one in witness["interrupts"] if one["cpu"] == cpu), key=lambda one: -one["count"]):
        name, label, count = one["name"], one["label"], one["count"]
        if TICKS.search(name):
            interrupts += [("tick", f"{count - own_wakeups} timer ticks besides the tool's own")] * (
                count > own_wakeups
            )
        elif label.isdigit():
            interrupts.append(("irq", f"IRQ {label} ({name}) fired {count} times"))
        else:
            interrupts.append(("ipi", f"{count} {name} ({label})"))
    listed = threads[:_MOST_LISTED] + interrupts[:_MOST_LISTED]
    return [{"cpu": cpu, "kind": kind, "what": printable(what)} for kind, what in listed]
