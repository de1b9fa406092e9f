"""The fake machines whose tuned state a release keeps."""

import json
import os
from pathlib import Path

import yaml
from ansible_collections.quietcore.linux.plugins.module_utils._settings.file import digest
from ansible_collections.quietcore.linux.plugins.plugin_utils._report.files import write_report
from ansible_collections.quietcore.linux.plugins.plugin_utils._verify.comparison import comparison
from fake import kubelet
from fake.experiments import experiment
from fake.loaders import LOADERS
from fake.network import add_interface

HERE = Path(__file__).parent
# "trial" has yet to reboot. The others are settled, and all but "rich" and "node" have only their boot tuned.
CASES = ("rich", "node", "trial", *LOADERS)
# Stands for the fake machine's folder in the kubelet's guard, a script that would otherwise act on the real machine.
FOLDER = "/FAKE-MACHINE"
VOLATILE = ("proc", "sys")


def prepare(rt, case):
    """Gives the concerns and the variables."""
    rt.machine.use_loader(case if case in LOADERS else "grub")
    if case == "rich":
        add_interface(rt.machine, "lan7", 4)
        return (), yaml.safe_load((HERE / "rich.yml").read_text())
    if case == "node":
        kubelet.install(rt.machine)
        return (), {"rt_isolated_cpus": "5-7"}
    environment = {"rt_boot_uboot_variable": "setargs_mmc", "rt_allow_uboot_env": True}
    return ("kernel", "boot"), {"rt_isolated_cpus": "5-7", **(environment if case == "u-boot-env" else {})}


def files(machine):
    """Path → text, None for a folder, or a link's target in a list. Our program is replaced by any tune."""
    found = {name: None if data is None else os.fsdecode(data) for name, data in machine.snapshot(*VOLATILE).items()}
    found |= {name: [os.readlink(machine.root / name)] for name in found if (machine.root / name).is_symlink()}
    return {name: text for name, text in found.items() if not name.endswith(".pyz")}


def moved(found, old, new):
    """Return a machine's files with its folder's path replaced, and with the digests of the changed files to match."""
    text = json.dumps(found).replace(str(old), str(new))
    for before, after in zip(found.values(), json.loads(text).values()):
        if before != after:
            text = text.replace(digest(before), digest(after))
    return json.loads(text)


def restore(machine, kept):
    for name, content in sorted(moved(kept["files"], FOLDER, machine.root).items()):
        if content is None:
            (machine.root / name).mkdir(parents=True, exist_ok=True)
        elif isinstance(content, list):
            machine.link(name, (Path("/", name).parent / content[0]).relative_to("/"))
        else:
            machine.write(name, content)
    machine.update(units=kept["units"])


def write_reports(rt):
    rt.variables.update(groups={"rt_hosts": ["node1"]}, ansible_play_hosts_all=["node1"])
    rt.settle()
    rt.verify(rt_verify_label="before", rt_verify_percentile_limits_us={99: 50}, rt_max_latency_us=5)
    rt.machine["sys/kernel/mm/ksm/run"] = 1
    rt.step("assess")
    rt.machine["sys/kernel/mm/ksm/run"] = 0
    rt.step("begin", playbook="plan")
    rt.step("plan")
    rt.step("audit", rt_isolated_cpus=7, rt_audit_watch=1)
    rt.step("summary")
    write_report(rt.folder / "node1/comparison.json", comparison(experiment([40, 41, 42, 43, 44], {"ticks": [20] * 5})))
