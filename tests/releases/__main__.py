"""`python -m releases`: keeps what the version in galaxy.yml writes, for every later one to be tested against."""

import json
import shutil
import tempfile
from functools import partial
from pathlib import Path

import pytest
import yaml
from ansible_collections.quietcore.linux.plugins.plugin_utils._plan.concerns import (
    irq,
    kernel,
    kubelet,
    network,
    runtime,
    scheduler,
    sriov,
)
from fake.captures import as_image
from fake.driver import Driver
from fake.exported import export
from fake.machine import FakeMachine
from lab.places import PROJECT

from .interface import interface
from .machines import CASES, FOLDER, HERE, files, moved, prepare, write_reports

KEPT = HERE / yaml.safe_load((PROJECT / "galaxy.yml").read_text())["version"]


def driver(folder, patch):
    for planner in (irq, kernel, kubelet, network, runtime, scheduler, sriov):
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
    if case == "node":
        changed = moved(changed, rt.machine.root, FOLDER)
    kept = {"concerns": concerns, "variables": variables, "files": changed, "units": rt.machine.state["units"]}
    text = json.dumps(kept, indent=1, sort_keys=True)
    assert str(rt.machine.root) not in text, f"{case} holds the path of its temporary folder"
    (KEPT / f"hosts/{case}.json").write_text(f"{text}\n")


def keep_reports(rt):
    write_reports(rt)
    for path in [rt.folder / "summary.json", *rt.folder.glob("node1/*.json")]:
        text = path.read_text().replace(str(rt.machine.root), "").replace(str(rt.folder.parent), "")
        (KEPT / "reports" / path.name).write_text(text)


def keep_capture(rt):
    """Keep the capture of a tuned board, on which the watchdog has been switched on again."""
    rt.settle()
    as_image(rt.machine)
    rt.machine["proc/sys/kernel/watchdog"] = 1
    shutil.copyfile(rt.capture(), KEPT / "capture/machine.tar.gz")


def keep_export(rt):
    """Keep what an export leaves on a board: its kernel's line, and the record of how that was edited."""
    variables = {"rt_boot_extra_args": "nosmap", "rt_boot_remove_args": "quiet"}
    folder = export(rt, rt.folder / "export", **variables)
    for path in (folder / "cmdline", folder / "rootfs/etc/quietcore/export.json"):
        shutil.copyfile(path, KEPT / "export" / path.name)


for name in ("hosts", "reports", "capture", "export"):
    (KEPT / name).mkdir(parents=True)
(KEPT / "interface.txt").write_text("".join(f"{line}\n" for line in sorted(interface())))
shutil.copytree(PROJECT / "inventories", KEPT / "inventories")
for keep in (*(partial(keep_host, case=case) for case in CASES), keep_reports, keep_capture, keep_export):
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        keep(driver(folder, patch))
