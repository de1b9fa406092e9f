"""From the guests' latencies and exits to the tables and the verdict."""

from ..latency.figures import judged, markdown, ratio
from .measure import INTERVAL_US

GOALS = {"tail_vs_tuned": 0.5, "exits_per_wakeup": 3, "idle_exits_per_second": 0, "mean_vs_untuned": 1}
# A goal that is not reached yet is reported as missed, and has a limit that guards what is reached.
LIMITS = {**GOALS, "tail_vs_tuned": 0.75, "slowest_mean_vs_interval": 0.75}


def rate(counted, workload):
    """Return a workload's exits by reason: for each wake-up of the periodic one, and else for each second."""
    units = counted["seconds"] * (10**6 / INTERVAL_US if workload == "periodic" else 1)
    return {reason: count / units for reason, count in counted["by_reason"].items()}


def total(exits, workload):
    return round(sum(rate(exits[workload], workload).values()), 2)


def exits_table(exits, titles):
    """Return the table of each setup's exits, with the reasons that make a hundredth or more."""

    def cell(counted, workload):
        reasons = [
            f"{reason} {share:.3g}" for reason, share in rate(counted[workload], workload).items() if share >= 0.01
        ]
        return f"**{total(counted, workload):g}**" + f": {', '.join(reasons)}" * bool(reasons)

    lines = [("Exits", "Idle, a second", "Periodic, a wake-up", "Polling, a second"), ("---",) * 4]
    lines += [
        (title, *(cell(exits[label], one) for one in exits[label])) for label, title in titles.items() if label in exits
    ]
    return markdown(lines)


def verdict(rows, exits):
    figures = {
        "tail_vs_tuned": ratio(rows, "p99.9", "tuned"),
        "tail_vs_tuned_polling": ratio(rows, "p99.9", "tuned-polling"),
        "exits_per_wakeup": total(exits["standard"], "periodic"),
        "idle_exits_per_second": total(exits["standard"], "idle"),
        "mean_vs_untuned": ratio(rows, "mean", "untuned"),
        # Near 1, the measurement is saturated, and says nothing of single wake-ups.
        "slowest_mean_vs_interval": round(max(one["mean"] for one in rows.values()) / INTERVAL_US, 3),
    }
    return judged(figures, GOALS, LIMITS)
