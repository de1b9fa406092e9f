"""One rule that scores our causes and rtla's analysis."""

import re
from typing import NamedTuple

NAMED, VAGUE, NONE, WRONG = ("named", "vague", "none", "wrong")
_FIGURE = r"([\d.]+) us"
# The kinds that each heading of rtla's analysis can mean.
_HEADINGS = {
    "Blocking thread": ("thread", "kernel"),
    "Thread interference": ("thread",),
    "IRQ interference": ("irq", "ipi"),
    "Softirq interference": ("softirq",),
}
# What it can mean when rtla shows a delay on an idle CPU.
_NOBODY = ("stall", "throttling", "hypervisor", "irq", "ipi")


class Answer(NamedTuple):
    """A cause that a tool gives. It has several kinds where the tool's words leave that open."""

    kinds: tuple
    name: str | None
    cpu: int | None
    us: float = 0
    host: str | None = None


def expected(drawn, cpu, hypervisor, tells_senders):
    """Return the planted causes, the longest first. A name, CPU or host of None stands for any."""
    kind = drawn.fault.kind
    if drawn.fault.way == "both":
        both = [Answer(("thread",), drawn.name, cpu, drawn.us), Answer(("irq",), drawn.device, cpu, drawn.module_us)]
        return sorted(both, key=lambda one: -one.us)
    names = {"irq": drawn.device, "softirq": "TASKLET", "throttling": None, "stall": None}
    names["ipi"] = drawn.name if tells_senders else None
    host = hypervisor if kind == "hypervisor" else None
    return [Answer((kind,), names.get(kind, drawn.name), None if kind == "stall" else cpu, drawn.us, host)] * bool(kind)


def _compare(answer, planted):
    pairs = [(getattr(answer, key), getattr(planted, key)) for key in ("name", "cpu", "host")]
    pairs = [(given, right) for given, right in pairs if right is not None]
    if planted.kinds[0] not in answer.kinds or any(given not in (None, right) for given, right in pairs):
        # A vCPU that lost its CPU did stall.
        return VAGUE if (answer.kinds, planted.kinds) == (("stall",), ("hypervisor",)) else WRONG
    return NAMED if all(given == right for given, right in pairs) else VAGUE


def outcome(answers, planted):
    """Score a tool's answers. The first must be the longest planted cause, and any second one must be listed too."""
    if not answers:
        return NONE
    best = [_compare(answers[0], one) for one in planted]
    if set(best) <= {WRONG}:
        return WRONG
    has_all = all(any(_compare(answer, one) == NAMED for answer in answers) for one in planted)
    return NAMED if best[0] == NAMED and has_all else VAGUE


def our_answers(run):
    return [
        Answer((one["kind"],), one["sender" if one["kind"] == "ipi" else "name"], one["cpu"], one["us"], one["host"])
        for one in run["causes"]
    ]


def _late_interrupt(analysis, cpu):
    """Return what rtla blames for the time by which its timer's interrupt came late."""
    late = float(re.search(rf"IRQ latency: +{_FIGURE}", analysis)[1])
    previous = re.search(rf"Previous IRQ interference: +up to +{_FIGURE}", analysis)
    if previous and float(previous[1]) >= late / 2:
        return Answer(("irq", "ipi"), None, cpu, late)
    blocking = re.search(r"Blocking thread:.*\n +(.*):(\d+)", analysis)
    if not blocking or blocking[2] == "0" or "(exit from idle)" in analysis:
        return Answer(_NOBODY, None, cpu, late)
    return Answer(("kernel",), blocking[1], cpu, late)


def rtla_answers(output):
    """Return the shares in an analysis of `rtla timerlat`, the largest first."""
    answers = []
    for cpu, analysis in re.findall(r"(?s)## CPU (\d+) hit stop tracing, analyzing it ##(.*?)\n-{20}", output):
        answers.append(_late_interrupt(analysis, int(cpu)))
        for heading, kinds in _HEADINGS.items():
            listed = re.search(rf"(?m)^  {heading}.*%\)\n((?: +.*:\d+ +{_FIGURE}.*\n?)*)", analysis)
            for name, us in re.findall(rf" +(.*):\d+ +{_FIGURE}", listed[1] if listed else ""):
                is_idle = name.startswith("swapper/")
                answers.append(Answer(_NOBODY if is_idle else kinds, None if is_idle else name, int(cpu), float(us)))
    return sorted(answers, key=lambda one: -one.us)


def verdict(rows):
    """Return the figures of a run, and the reaches that it missed."""
    faults = [row for row in rows if row["planted"]]
    figures = {
        "named": sum(row["ours"] == NAMED for row in faults),
        "wrong": sum(row["ours"] == WRONG for row in rows),
        "planted": len(faults),
        "named_by_rtla": sum(row["rtla"] == NAMED for row in faults),
        "wrong_by_rtla": sum(row["rtla"] == WRONG for row in rows),
    }
    reached = {
        "named": figures["named"] * 10 >= figures["planted"] * 9,
        "wrong": not figures["wrong"],
        "named_by_rtla": figures["named"] > figures["named_by_rtla"],
    }
    return {**figures, "missed": [name for name, is_reached in reached.items() if not is_reached]}
