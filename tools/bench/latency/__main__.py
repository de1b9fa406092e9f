"""`make bench-latency`: what the kernel and the tuning do to counted latency. The last line printed is JSON."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor

from lab.counted import CAVEAT
from lab.places import RUN

from . import figures, machine
from .setups import SETUPS, TITLES

with ThreadPoolExecutor(machine.AT_ONCE) as pool:
    parts = list(pool.map(machine.measure_all, SETUPS, SETUPS.values()))
measured = {label: seeds for part, _path in parts for label, seeds in part.items()}
paths = {label: path for part, path in parts for label in part}
(RUN / "latency.json").write_text(json.dumps({"runs": measured, "paths": paths}))
rows = {label: figures.row(seeds) for label, seeds in measured.items()}
verdict = figures.verdict(rows)
print(figures.table(rows, TITLES, paths), CAVEAT, sep="\n\n")
print(json.dumps({**verdict, "unit": CAVEAT, "rows": rows}))
sys.exit(bool(verdict["failed"]))
