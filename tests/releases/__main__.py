"""`python -m releases`: keeps what the version in galaxy.yml writes, for every later one to be tested against."""

import json
import shutil
import tempfile
from pathlib import Path

import pytest
import yaml
from ansible_collections.quietcore.linux.plugins.plugin_utils._plan.concerns import (
    irq,
    kernel,
    network,
    runtime,
    scheduler,
    sriov,
)
from fake.driver import Driver
from fake.machine import FakeMachine
from lab.places import PROJECT

from .interface import interface
from .machines import CASES, HERE, files, prepare, write_reports

KEPT = HERE / yaml.safe_load((PROJECT / "galaxy.yml").read_text())["version"]


def driver(folder, patch):
    for planner in (irq, kernel, network, runtime, scheduler, sriov):
        # As on a real host, where no temporary folder stands in front of our program's path.
        patch.setattr(
            planner, "engine_command", lambda _inputs, verb: f"/usr/bin/python3 -I {runtime.INSTALLED} {verb}"
        )
    patch.setattr(runtime, "_KEEPER_UNIT", vars(runtime)["_KEEPER_UNIT"].replace("{record}", runtime.TRIAL))
    return Driver(FakeMachine(f"{folder}/root").create(realtime=True), Path(folder, "reports"), patch)


def keep_host(rt, case):
    (concerns, variables), before = prepare(rt, case), files(rt.machine)
    rt.tune(*concerns, **variables)
    if case != "trial":
        rt.reboot()
        rt.tune(*concerns, **variables)
    changed = {name: text for name, text in files(rt.machine).items() if before.get(name, 0) != text}
    kept = {"concerns": concerns, "variables": variables, "files": changed, "units": rt.machine.state["units"]}
    text = json.dumps(kept, indent=1, sort_keys=True)
    assert str(rt.machine.root) not in text, f"{case} holds the path of its temporary folder"
    (KEPT / f"hosts/{case}.json").write_text(f"{text}\n")


(KEPT / "hosts").mkdir(parents=True)
(KEPT / "interface.txt").write_text("".join(f"{line}\n" for line in sorted(interface())))
shutil.copytree(PROJECT / "inventories", KEPT / "inventories")
for case in (*CASES, None):
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        rt = driver(folder, patch)
        if case:
            keep_host(rt, case)
            continue
        write_reports(rt)
        for path in [rt.folder / "summary.json", *rt.folder.glob("node1/*.json")]:
            (KEPT / "reports").mkdir(exist_ok=True)
            (KEPT / "reports" / path.name).write_text(
                path.read_text().replace(f"{folder}/root", "").replace(folder, "")
            )
