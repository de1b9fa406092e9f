"""The fake machines whose tuned state a release keeps."""

import os
from pathlib import Path

import yaml
from fake.loaders import LOADERS
from fake.network import add_interface

HERE = Path(__file__).parent
# "trial" has yet to reboot. The others are settled, and all but "rich" have only their boot tuned.
CASES = ("rich", "trial", *LOADERS)
VOLATILE = ("proc", "sys")


def prepare(rt, case):
    """Gives the concerns and the variables."""
    rt.machine.use_loader(case if case in LOADERS else "grub")
    if case == "rich":
        add_interface(rt.machine, "lan7", 4)
        return (), yaml.safe_load((HERE / "rich.yml").read_text())
    environment = {"rt_boot_uboot_variable": "setargs_mmc", "rt_allow_uboot_env": True}
    return ("kernel", "boot"), {"rt_isolated_cpus": "5-7", **(environment if case == "u-boot-env" else {})}


def files(machine):
    """Path → text, None for a folder, or a link's target in a list. Our program is replaced by any tune."""
    found = {name: None if data is None else os.fsdecode(data) for name, data in machine.snapshot(*VOLATILE).items()}
    found |= {name: [os.readlink(machine.root / name)] for name in found if (machine.root / name).is_symlink()}
    return {name: text for name, text in found.items() if not name.endswith(".pyz")}


def restore(machine, kept):
    for name, content in sorted(kept["files"].items()):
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
    rt.step("begin", playbook="plan")
    rt.step("plan")
    rt.step("audit", rt_isolated_cpus=7, rt_audit_watch=1)
    rt.step("summary")
