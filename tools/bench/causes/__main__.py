"""`make bench-causes`: plants faults, and scores the cause that `verify` names. The last line printed is JSON."""

import json
import os
import random
import shutil
import sys
from itertools import groupby

from lab import vms
from lab.places import RUN, say

from . import machine, scoring
from .faults import FAULTS, LIMIT_US, draw
from .planting import planted

FOLDER = RUN / "causes"


def score(drawn):
    """Plant one fault, let both tools look for it, and return its row of the table."""
    folder = FOLDER / drawn.label
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    say(f"planting {drawn}")
    with planted(drawn):
        # On a busy machine, a fault can miss the gated run. A passed gate then has nothing to explain.
        for _attempt in range(3):
            run = machine.verify(drawn, folder)
            if run["max_us"] > LIMIT_US or not drawn.fault.kind:
                break
        analysis = machine.rtla(drawn, folder)
    cpu = machine.GUEST_CPU if drawn.fault.stage == "guest" else drawn.cpu
    right = scoring.expected(drawn, cpu, machine.HOST, machine.tells_senders())
    row = {
        "fault": drawn.label,
        "planted": [one._asdict() for one in right],
        "max_us": run["max_us"],
        "first": run["causes"][0]["what"] if run["causes"] else run["explanation"],
        "ours": scoring.outcome(scoring.our_answers(run), right),
        "rtla": scoring.outcome(scoring.rtla_answers(analysis), right),
    }
    say(json.dumps(row))
    return row


def table(rows):
    lines = ["| Fault | Planted, ms | Measured, ms | Our first cause | Ours | rtla |", "|---" * 6 + "|"]
    for row in rows:
        lengths = " + ".join(str(one["us"] // 1000) for one in row["planted"])
        cells = (FAULTS[row["fault"]].title, lengths, round(row["max_us"] / 1000), row["first"], row["ours"])
        lines.append(f"| {' | '.join(map(str, cells))} | {row['rtla']} |")
    return "\n".join(lines)


def main():
    seed = os.environ.get("SEED") or str(random.randrange(1000, 10**6))
    wanted = os.environ.get("FAULTS", "").replace(",", " ").lower().split() or FAULTS
    if unknown := set(wanted) - set(FAULTS):
        sys.exit(f"FAULTS: there is no {', '.join(sorted(unknown))}. Choose from {', '.join(FAULTS)}.")
    say(f"the seed is {seed}")
    rows = []
    try:
        vms.build_images(machine.HOST)
        vms.create(machine.HOST)
        for stage, labels in groupby((one for one in FAULTS if one in wanted), key=lambda one: FAULTS[one].stage):
            machine.enter(stage)
            rows += [score(draw(label, seed)) for label in labels]
    finally:
        vms.destroy(machine.HOST)
    figures = scoring.verdict(rows)
    print(table(rows), json.dumps({**figures, "seed": seed}), sep="\n")
    return bool(figures["missed"])


if __name__ == "__main__":
    sys.exit(main())
