"""One counted machine, set up in one way, and measured by the real `verify`."""

import json
import shutil
from contextlib import contextmanager
from dataclasses import dataclass, field

import yaml
from lab import counted, plays, vms
from lab.places import PROJECT, RUN

from . import instructions

# The loads and the duration are the demo's.
COMMON = yaml.safe_load((PROJECT / "inventories/lab/hosts.yml").read_text())["rt_hosts"]["hosts"]["demo"]
SEEDS = (1, 2, 3)
# A counted machine uses one core.
AT_ONCE = 2
FOLDER = RUN / "latency"
RT_KERNEL = "sed -i s/^GRUB_DEFAULT=.*/GRUB_DEFAULT=0/ /etc/default/grub; update-grub"


@dataclass(frozen=True)
class Setup:
    # Run as root, before the boots that are measured.
    script: str = ""
    # Those of `tune`, or None where the collection does not tune.
    variables: dict | None = None
    # A script that fails unless the booted machine is what it is said to be.
    proof: str = "true"
    # Each label is one `verify`, with these further variables.
    measurements: dict = field(default_factory=dict)


def play(playbook, name, *arguments, inventory=None, **variables):
    folder = FOLDER / name
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "hosts.json").write_text(json.dumps(inventory or {"rt_hosts": {"hosts": {name: COMMON}}}))
    played = plays.play(playbook, folder / "hosts.json", *arguments, cwd=folder, rt_report_dir=folder, **variables)
    assert played.status == 0, f"{playbook} failed: see {folder / 'plays.log'}"


def runs_of(name, is_tuned):
    """Return the last `verify`'s runs. With its gate off it measures any machine, so our tuning is checked here."""
    report = json.loads((FOLDER / name / name / "latency.json").read_text())
    assert not (is_tuned and report["not_live"]), report["not_live"]
    return report["runs"]


def interval_of(run):
    """Return the interval of a run in `verify`'s report, which only its command shows."""
    (option,) = (word for word in run["command"] if word.startswith("--interval="))
    return int(option.partition("=")[2])


@contextmanager
def prepared(name, setup, inventory=None):
    """Set up a machine's disk. In an inventory of several hosts, only the one with the machine's name is tuned."""
    shutil.rmtree(FOLDER / name, ignore_errors=True)
    try:
        vms.new_disk(name)
        if setup.script or setup.variables is not None:
            # Nothing is measured in this boot, so it need not be counted.
            vms.start(name)
            vms.sh(name, setup.script or "true")
            if setup.variables is not None:
                play("tune", name, "--limit", name, inventory=inventory, rt_allow_reboot=True, **setup.variables)
            vms.sh(name, "sync")
            vms.cut_power(name)
        yield
    finally:
        vms.destroy(name)


def _verify_each(name, setup):
    """Return the runs of each of a setup's measurements on a running machine, by label."""
    runs = {}
    for label, variables in setup.measurements.items():
        play("verify", name, **{**(setup.variables or {}), **variables}, rt_verify_gate=False)
        runs[label] = runs_of(name, is_tuned=setup.variables is not None)
    vms.sh(name, "sync")
    return runs


def measure(name, setup, seed):
    """Return the runs of one fresh boot, by label."""
    with counted.running(name, seed, setup.proof):
        return _verify_each(name, setup)


def measure_all(setup_name, setup):
    """Return a list of runs for each seed, by label, and the usual wake-up's path in the first seed's boot."""
    name = f"latency-{setup_name}"
    with prepared(name, setup):
        with counted.running(name, SEEDS[0], setup.proof) as monitor:
            first = _verify_each(name, setup)
            interval_us = interval_of(next(iter(first.values()))[0])
            path = instructions.usual_path(name, monitor, cpu=1, interval_us=interval_us)
        boots = [first, *(measure(name, setup, seed) for seed in SEEDS[1:])]
    return {label: [boot[label] for boot in boots] for label in setup.measurements}, path
