"""From the counts of each round to the table and the verdict."""

from statistics import median

from .activities import IDLE, IDLE_SECONDS, NIC, OWN

PROBES = ("poller", "periodic", "vcpu")
COLUMNS = ("untuned", "tuned", "standard", "aggressive")
TARGETS = {
    "idle_per_minute": 0,
    "rows_worse_than_tuned": 0,
    "rerun_interruptions": 0,
    # A tick that runs while the periodic task sleeps would make this thousands.
    "rerun_interruptions_aggressive": 100,
    "pins_lost": 0,
    "hangs": 0,
    "device_irqs": 0,
    "resident_vs_tuned": 0.1,
}


def totals(rounds, probe):
    return [sum(one["hits"][probe].values()) for one in rounds]


def cell(rounds):
    marks = [word for word in ("unpinned", "hung") if any(one[word] for one in rounds)]
    return " / ".join(f"{median(totals(rounds, probe)):g}" for probe in PROBES) + "".join(f", {word}" for word in marks)


def table(results):
    lines = ["| Activity | Untuned | TuneD | `standard` | `aggressive` |", "|---|---|---|---|---|"]
    for row in results["standard"]["rows"]:
        cells = (cell(rounds) if (rounds := results[name]["rows"].get(row)) else "" for name in COLUMNS)
        lines.append(f"| {row} | {' | '.join(cells)} |")
    return "\n".join(lines)


def is_worse(ours, theirs):
    return ours > theirs + max(3, theirs / 10)


def verdict(results):
    ours, theirs = results["standard"], results["tuned"]
    both = {name: results[name]["rows"] for name in ("standard", "aggressive")}
    every = [one for rows in both.values() for rounds in rows.values() for one in rounds]
    idle = totals(ours["rows"][IDLE], "poller")
    worse = [
        f"{row} ({probe})"
        for row, rounds in ours["rows"].items()
        for probe in PROBES
        if is_worse(median(totals(rounds, probe)), median(totals(theirs["rows"][row], probe)))
    ]
    rerun = {name: {probe: sum(totals(rows[OWN], probe)) for probe in PROBES} for name, rows in both.items()}
    hits = [probe for rows in both.values() for one in rows[NIC] for probe in one["hits"].values()]
    return {
        "idle_per_minute": sum(idle) * 60 / (len(idle) * IDLE_SECONDS),
        "rows_worse_than_tuned": len(worse),
        "worse": worse,
        "rerun_interruptions": sum(rerun["standard"].values()),
        "rerun_interruptions_aggressive": sum(rerun["aggressive"].values()),
        "rerun_by_probe": rerun,
        "pins_lost": sum(len(one["unpinned"]) for one in every),
        "hangs": sum(bool(one["hung"]) for one in every),
        "device_irqs": sum(count for probe in hits for source, count in probe.items() if source.isdigit()),
        "resident_vs_tuned": round(ours["resident_kib"] / theirs["resident_kib"], 3),
        "resident_kib": {"ours": ours["resident_kib"], "tuned": theirs["resident_kib"]},
        "no_change_s": {"ours": ours["no_change_s"], "tuned": theirs["no_change_s"]},
    }
