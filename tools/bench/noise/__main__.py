"""`make bench-noise`: counts what interrupts isolated CPUs. The last line printed is JSON."""

import json
import sys
from functools import partial

from lab import vms
from lab.places import RUN, say

from . import machine
from .activities import ACTIVITIES, OWN
from .configurations import CONFIGURATIONS
from .playbooks import beside_pollers
from .table import TARGETS, table, verdict

ROUNDS = 3


def measure(name, configuration):
    machine.create()
    result, probes = {**configuration.apply(), "rows": {}}, machine.Probes()
    work = {row: partial(probes.run, script) for row, script in ACTIVITIES.items()}
    work |= {OWN: partial(configuration.rerun, probes)} if configuration.rerun else {}
    for number in range(1 + ROUNDS):
        for row, activity in work.items():
            seen = probes.during(activity)
            say(f"{name}, {f'round {number}' if number else 'warm-up'}, {row}: {seen}")
            if number:
                result["rows"].setdefault(row, []).append(seen)
    if name == "standard":
        beside_pollers(probes)
    return result


results = {}
try:
    for name, configuration in CONFIGURATIONS.items():
        results[name] = measure(name, configuration)
        (RUN / "noise.json").write_text(json.dumps(results, indent=1))
finally:
    vms.destroy(machine.NAME)
figures = verdict(results)
print(f"Interruptions of poller / periodic task / vCPU, the median of {ROUNDS} rounds:\n{table(results)}")
print(json.dumps(figures))
sys.exit(any(figures[name] > most for name, most in TARGETS.items()))
