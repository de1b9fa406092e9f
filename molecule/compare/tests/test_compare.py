"""One experiment on the counted clock, whose controller is killed in the middle. The tests run in order.

A sysctl that changes nothing is shown by chance in up to one experiment of forty, and then fails this.
"""

import json
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from lab import counted, plays, vms
from lab.places import RUN, say

NAME = "compare"
INVENTORY = Path(__file__).parents[1] / "inventory"
REPORTS = RUN / "rt-reports" / NAME


def comparison():
    return json.loads((REPORTS / "comparison.json").read_text())


def compare(is_time_to_kill=lambda _line: False):
    """Run the playbook, and show its progress. Gives its exit status and its output."""
    lines = []
    with (
        open(RUN / "plays.log", "a", buffering=1) as log,
        subprocess.Popen(
            plays.command("compare", INVENTORY),
            cwd=RUN,
            env=plays.environment(PYTHONUNBUFFERED="1"),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        ) as controller,
    ):
        for line in controller.stdout:
            lines.append(line)
            log.write(line)
            if line.startswith(f"{NAME}: "):
                say(line.rstrip())
            if is_time_to_kill(line):
                os.killpg(controller.pid, signal.SIGKILL)
                break
    return controller.returncode, "".join(lines)


@pytest.fixture(scope="module", autouse=True)
def _tuned_and_counted():
    shutil.rmtree(REPORTS, ignore_errors=True)
    # Nothing is measured in these boots, so they need not be counted.
    assert plays.play("tune", INVENTORY).status == 0
    vms.sh(NAME, "sync")
    vms.cut_power(NAME)
    with counted.running(NAME):
        yield


def test_a_killed_controller_leaves_the_finished_runs_and_a_host_that_says_so():
    status, output = compare(lambda line: "Wait for the result" in line and len(comparison()["runs"]) >= 7)
    assert status == -signal.SIGKILL, output[-4000:]
    assert re.search(r"15 runs to make.* up to \d+ reboots", output)
    assert (len(comparison()["runs"]), comparison()["finished"]) == (7, False)
    audited = plays.play("audit", INVENTORY)
    assert (audited.status, "it is in an experiment" in audited) == (2, True)


def test_the_next_compare_goes_on_and_tells_the_tick_from_a_sysctl():
    before = comparison()["runs"]
    status, output = compare()
    print(output[output.rfind("TASK [Report]") :], counted.CAVEAT)
    assert (status, "8 runs to make" in output) == (0, True)
    report = comparison()
    assert (report["runs"][:7], len({(run["name"], run["boot_id"]) for run in report["runs"]})) == (before, 15)
    verdicts = {name: one["verdict"] for name, one in report["candidates"].items()}
    assert verdicts == {"ticks": "better", "unrelated": "not shown"}
    assert "\nrt_boot_nohz_full: false\n" in output


def test_the_host_ends_on_its_inventory_with_no_verdict_from_the_experiment():
    assert plays.play("audit", INVENTORY).status == 0
    assert vms.sh(NAME, "cat /sys/devices/system/cpu/nohz_full /proc/sys/fs/lease-break-time").split() == ["1", "45"]
    assert not (REPORTS / "latency.json").exists()
