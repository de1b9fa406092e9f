"""One counted machine, set up in one way, and measured by the real `verify`."""

import json
import shutil
from contextlib import contextmanager
from dataclasses import dataclass, field

import yaml
from lab import counted, plays, vms
from lab.places import PROJECT, RUN

# The loads, the interval and the duration are the demo's.
COMMON = yaml.safe_load((PROJECT / "inventories/lab/hosts.yml").read_text())["rt_hosts"]["hosts"]["demo"]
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


def runs_of(name, host, is_tuned):
    """Of the last `verify`. With its gate off it measures any machine, so our own tuning is checked here."""
    report = json.loads((FOLDER / name / host / "latency.json").read_text())
    assert not (is_tuned and report["not_live"]), report["not_live"]
    return report["runs"]


@contextmanager
def prepared(name, setup):
    shutil.rmtree(FOLDER / name, ignore_errors=True)
    try:
        vms.new_disk(name)
        if setup.script or setup.variables is not None:
            # Nothing is measured in this boot, so it need not be counted.
            vms.start(name)
            vms.sh(name, setup.script or "true")
            if setup.variables is not None:
                play("tune", name, rt_allow_reboot=True, **setup.variables)
            vms.sh(name, "sync")
            vms.cut_power(name)
        yield
    finally:
        vms.destroy(name)


def measure(name, setup, seed):
    """Label → the runs of one fresh boot."""
    runs = {}
    with counted.running(name, seed, setup.proof):
        for label, variables in setup.measurements.items():
            play("verify", name, **{**(setup.variables or {}), **variables}, rt_verify_gate=False)
            runs[label] = runs_of(name, name, is_tuned=setup.variables is not None)
        vms.sh(name, "sync")
    return runs


def measure_all(name, setup, seeds):
    """Label → a list of runs for each seed."""
    with prepared(f"latency-{name}", setup):
        boots = [measure(f"latency-{name}", setup, seed) for seed in seeds]
    return {label: [boot[label] for boot in boots] for label in setup.measurements}
