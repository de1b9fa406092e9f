"""`make bench-guest`: a KVM guest's counted latency and exits, beside TuneD's. The last line printed is JSON."""

import json
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

from lab import apparmor, vms
from lab.counted import CAVEAT
from lab.places import RUN, say

from ..latency import figures as latencies
from ..latency.instructions import usual_path
from ..latency.machine import AT_ONCE, SEEDS
from . import figures, machine, measure
from .setups import LONG_POLLING, PAIRS, TITLES

runs, exits, paths = defaultdict(list), {}, {}


def measure_boot(label, name, seed):
    """Measure one fresh boot. What does not depend on the seed is measured in the first boot alone."""
    pair, is_first = PAIRS[label], seed == SEEDS[0]

    def latency(label):
        runs[label].append([measure.latency(name, monitor)])
        say(f"{label}, seed {seed}: {latencies.summarise(runs[label][-1], measure.HISTOGRAM_END)}")

    with machine.running(name, pair, seed) as monitor:
        with measure.loads(name):
            latency(label)
            if is_first:
                # An untuned vCPU has no CPU of its own to look at.
                if label != "untuned":
                    paths[label] = usual_path(name, monitor, 2, measure.INTERVAL_US, guest=f"{name}-guest")
                exits[label] = measure.exits(name)
                say(f"{label}: {exits[label]}")
            if label == "tuned":
                vms.sh(name, LONG_POLLING)
                latency("tuned-polling")
        if seed == SEEDS[-1] and not pair.domain:
            machine.play("audit", name, **pair.guest.variables)
        apparmor.assert_enforcing(name)


def measure_pair(label):
    name = f"kvm-{label}"
    try:
        machine.prepare(name, PAIRS[label])
        for seed in SEEDS:
            measure_boot(label, name, seed)
    finally:
        vms.destroy(name)
        (RUN / "guest.json").write_text(json.dumps({"runs": runs, "exits": exits, "paths": paths}))


with ThreadPoolExecutor(AT_ONCE) as pool:
    list(pool.map(measure_pair, PAIRS))
rows = {label: latencies.row(runs[label], measure.HISTOGRAM_END) for label in TITLES}
verdict = figures.verdict(rows, exits)
print(latencies.table(rows, TITLES, paths), CAVEAT, figures.exits_table(exits, TITLES), sep="\n\n")
print(json.dumps({**verdict, "unit": CAVEAT, "rows": rows}))
sys.exit(bool(verdict["failed"]))
