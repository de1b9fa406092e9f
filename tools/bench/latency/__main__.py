"""`make bench-latency`: what the kernel and the tuning do to counted latency. The last line printed is JSON."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor

from lab.counted import CAVEAT
from lab.places import RUN

from . import figures, guest, machine
from .setups import SETUPS, TITLES

SEEDS = (1, 2, 3)
# A counted machine uses one core.
AT_ONCE = 2

with ThreadPoolExecutor(AT_ONCE) as pool:
    # The longest come first, so that both cores end together.
    guests = pool.map(guest.measure_all, reversed(guest.TITLES))
    hosts = pool.map(lambda name: machine.measure_all(name, SETUPS[name], SEEDS), SETUPS)
    parts = [*hosts, *guests]
    measured = {label: seeds for part in parts for label, seeds in part.items()}
(RUN / "latency.json").write_text(json.dumps(measured))
rows = {label: figures.row(seeds) for label, seeds in measured.items()}
verdict = figures.verdict(rows)
print(figures.table(rows, TITLES | guest.TITLES), CAVEAT, sep="\n\n")
print(json.dumps({**verdict, "unit": CAVEAT, "rows": rows}))
sys.exit(bool(verdict["failed"]))
