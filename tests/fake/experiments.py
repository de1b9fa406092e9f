"""Experiments of the playbook compare, made of given figures."""

from ansible_collections.quietcore.linux.plugins.plugin_utils._verify.comparison import BASELINE

IDLE = "cyclictest (idle)"


def experiment(baseline, candidates, **fields):
    """Return a finished experiment. Figures are a list, or a list for each measurement."""
    runs = [
        {"round": number, "name": name, "boot_id": f"{name}{number}", "time": "", "figures": dict(zip(each, row))}
        for name, figures in {BASELINE: baseline, **candidates}.items()
        for each in [figures if isinstance(figures, dict) else {IDLE: figures}]
        for number, row in enumerate(zip(*each.values()), 1)
    ]
    return {
        **{"seed": 1, "rounds": max((run["round"] for run in runs), default=5), "metric": "max", "runs": runs},
        **{"candidates": {name: {"rt_boot_nohz_full": False} for name in candidates}, "finished": True, "failures": {}},
        **fields,
    }
