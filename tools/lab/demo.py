"""Measure a throw-away VM, tune it, and measure it again."""

import json
import shutil
import signal
import subprocess
import sys

from . import counted, plays, vms
from .places import PROJECT, say

NAME = "demo"
REPORTS = PROJECT / "rt-reports"


def play(playbook, **variables):
    argv = plays.command(playbook, PROJECT / "inventories/lab", **variables)
    return subprocess.run(argv, cwd=PROJECT, env=plays.environment(), stdin=subprocess.DEVNULL, check=False).returncode


def before_and_after():
    """True if the first measurement failed its play, and the second passed."""
    vms.new_disk(NAME)
    with counted.running(NAME):
        # Without the skip it would fail as untuned, before it is measured. And nothing keeps its load off CPU 1.
        before = play("verify", rt_verify_label="before", rt_skip=["*"], rt_verify_load_cpus="0-1")
        # A trial's deadline would pass at once: a counted clock races while its machine is idle.
        if play("tune", rt_allow_reboot=True, rt_boot_trial=False):
            return False
        return play("verify", rt_verify_label="after") == 0 and before != 0


def demo():
    signal.signal(signal.SIGTERM, lambda *_signal: sys.exit(1))
    vms.destroy(NAME)
    shutil.rmtree(REPORTS / NAME, ignore_errors=True)
    try:
        played = before_and_after()
    finally:
        vms.destroy(NAME)
    over = {}
    for label in ("before", "after"):
        path = REPORTS / NAME / "runs" / label / "latency.json"
        if path.exists() and (latency := json.loads(path.read_text()))["max_us"] is not None:
            over[label] = latency["max_us"] > latency["limit_us"]
            verdict = "over" if over[label] else "within"
            say(f"{label} tuning: {latency['max_us']} counted us at most, {verdict} the limit of {latency['limit_us']}")
    say(f"report: {REPORTS / 'report.html'}")
    say(counted.CAVEAT)
    return 0 if played and over == {"before": True, "after": False} else 1
