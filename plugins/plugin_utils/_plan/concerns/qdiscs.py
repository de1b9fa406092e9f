"""From an interface's traffic classes to its tree of qdiscs."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import groupby

from ....module_utils._errors import RtError
from ....module_utils._settings.model import Setting
from ....module_utils._settings.network.qdisc import FIRST_HANDLE
from ..._options import within
from ..input import tc
from ..input.sizes import bit_rate
from ..model import Link, TrafficClass
from ..resolve.network.links import MULTI_QUEUE, VARIABLE
from ..settings import setting


class _Tree:
    """An interface's qdiscs, each as the words of its tc command."""

    def __init__(self) -> None:
        self.nodes: list[list[str]] = []
        self.kinds: list[str] = []
        self.offloaded = False

    def add(self, parent: str, kind: str, *words: object) -> str:
        """Add a qdisc beneath `parent`, or at the root if that is empty, and return its handle."""
        handle = f"{FIRST_HANDLE + len(self.nodes):x}:"
        self.nodes.append([*(["parent", parent] if parent else ["root"]), "handle", handle, kind, *map(str, words)])
        self.kinds.append(kind)
        return handle

    def add_with_parameters(self, parent: str, kind: str, parameters: tc.Parameters, *words: object) -> str:
        """Add a qdisc with the user's tc parameters, note if they offload it, and return its handle."""
        self.offloaded |= tc.is_offloaded(parameters)
        return self.add(parent, kind, *words, *tc.words_of(parameters))


def _add_rate_limit(tree: _Tree, parent: str, link: Link, where: str, given: object) -> str:
    """Add a tbf qdisc with the given rate to the tree, and return its handle."""
    rate = bit_rate(f"{where}.rate", given)
    wait = within(f"{link.where}.backlog_ms", link.entry["backlog_ms"], low=1, high=10000)
    # A burst goes out at the line's speed, ahead of any class. So it is only two packets, or a millisecond's worth.
    return tree.add(
        parent, "tbf", "rate", f"{rate}bit", "burst", max(2 * (link.mtu + 18), rate // 8000), "latency", f"{wait}ms"
    )


def _priority_map(link: Link, numbers: list[int]) -> list[int]:
    """Return the band of each of the 16 packet priorities. `numbers` has each class's band, then the default band."""
    by_priority = {one.priority: number for one, number in zip(link.classes, numbers)}
    return [by_priority.get(priority, numbers[-1]) for priority in range(16)]


def _add_multi_queue_root(tree: _Tree, link: Link) -> str:
    """Add the mqprio or taprio qdisc that gives each traffic class its queue, and return its handle."""
    taken = [one.queue or 0 for one in link.classes]
    runs = (list(run) for is_taken, run in groupby(range(link.queues), taken.__contains__) if not is_taken)
    rest = max(runs, key=len)
    spans = [*((queue, 1) for queue in taken), (rest[0], len(rest))]
    # The kernel wants its classes in the order of their queues.
    numbers = [sorted(spans).index(span) for span in spans]
    words = ["num_tc", len(spans), "map", *_priority_map(link, numbers), "queues"]
    words += [f"{count}@{first}" for first, count in sorted(spans)]
    if link.qdisc == "mqprio":
        return tree.add("", "mqprio", *words, "hw", 0)
    variable = f"{link.where}.taprio"
    names = [*(one.entry["name"] for one in link.classes), "the rest"]
    parameters = tc.read_parameters("taprio", variable, link.entry["taprio"] or "")
    return tree.add_with_parameters(
        "", "taprio", tc.renumber_gates(variable, parameters, names=names, numbers=numbers), *words
    )


def _add_class_shapers(tree: _Tree, parent: str, link: Link, one: TrafficClass) -> None:
    """Add the tbf, cbs and etf qdiscs that a traffic class asks for beneath `parent`."""
    if one.entry["rate"] is not None:
        parent = _add_rate_limit(tree, parent, link=link, where=one.where, given=one.entry["rate"]) + "1"
    for kind in (kind for kind in ("cbs", "etf") if one.entry[kind]):
        parent = (
            tree.add_with_parameters(parent, kind, tc.read_parameters(kind, f"{one.where}.{kind}", one.entry[kind]))
            + "1"
        )


def _check_qdisc_fits(link: Link) -> None:
    """Refuse a qdisc that does not go with the interface's classes, rate or gates."""
    entry = link.entry
    multi = link.qdisc in MULTI_QUEUE
    clashes = {
        "takes no classes. Use prio": link.qdisc == "pfifo_fast" and link.classes,
        "needs classes": link.qdisc in ("prio", *MULTI_QUEUE) and not link.classes,
        "needs a rate": link.qdisc == "tbf" and entry["rate"] is None,
        "cannot stand beneath a rate. Use prio, or give each class a rate": entry["rate"] is not None
        and link.qdisc not in ("prio", "tbf"),
        "has no gates. Use taprio": entry["taprio"] and link.qdisc != "taprio",
        "gives no class a queue, which queue, cbs and etf need. Use mqprio": not multi
        and any(one.entry["queue"] or one.entry["cbs"] or one.entry["etf"] for one in link.classes),
    }
    for problem, applies in clashes.items():
        if applies:
            raise RtError(f"{link.where}.qdisc: {link.qdisc} {problem}.")


def plan_qdiscs(link: Link) -> Iterator[Setting]:
    if not link.qdisc:
        return
    _check_qdisc_fits(link)
    tree = _Tree()
    bands = list(range(len(link.classes) + 1))
    if link.qdisc in MULTI_QUEUE:
        parent = _add_multi_queue_root(tree, link)
        bands = [one.queue or 0 for one in link.classes]
    elif link.qdisc == "pfifo_fast":
        parent = tree.add("", "pfifo_fast")
    else:
        rate = link.entry["rate"]
        parent = "" if rate is None else _add_rate_limit(tree, "", link=link, where=link.where, given=rate) + "1"
        if link.classes:
            parent = tree.add(parent, "prio", "bands", len(bands), "priomap", *_priority_map(link, bands))
    for one, band in zip(link.classes, bands):
        _add_class_shapers(tree, f"{parent}{band + 1:x}", link=link, one=one)
    listed = "".join(
        f"; {one.entry['name']} has priority {one.priority}" + ("" if one.queue is None else f" and queue {one.queue}")
        for one in link.classes
    )
    options = {
        "summary": ", ".join(tree.kinds) + listed,
        "queues": link.queues if link.qdisc in MULTI_QUEUE else 0,
        "disruptive": tree.offloaded,
    }
    why = "keep urgent packets from queueing behind others"
    yield setting("qdisc", "qdisc", tree.nodes, variable=VARIABLE, why=why, **options)
