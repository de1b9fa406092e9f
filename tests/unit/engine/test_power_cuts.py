"""What we write reaches the disk before anything depends on it."""

import os
from contextlib import closing
from pathlib import Path

import pytest
from ansible_collections.quietcore.linux.plugins.module_utils._machine.fixture import FixtureHost
from ansible_collections.quietcore.linux.plugins.module_utils._machine.host import Host
from fake.disk import Disk

pytestmark = pytest.mark.parametrize("machine", [{"cpus": 2, "irqs": {61: "lan7"}, "realtime": True}], indirect=True)


@pytest.fixture
def disk(rt, machine, monkeypatch):
    rt.variables["rt_isolated_cpus"] = 1
    with closing(Disk(machine, monkeypatch)) as watched:
        yield watched


def test_an_original_is_on_the_disk_before_its_knob_changes(rt, disk, monkeypatch):
    at_risk, set_value = {}, Host.set_value

    def watched(host, path, value):
        at_risk[path] = disk.at_risk("var/lib/quietcore")
        set_value(host, path, value)

    monkeypatch.setattr(Host, "set_value", watched)
    rt.tune("scheduler", "power")
    assert "/proc/sys/kernel/watchdog" in at_risk
    assert not any(at_risk.values()), at_risk


def test_a_file_is_whole_on_the_disk_before_it_takes_its_name(rt, machine, disk, monkeypatch):
    was_whole, replace = {}, os.replace

    def watched(draft, target):
        if Path(target).is_relative_to(machine.root / "etc"):
            was_whole[Path(target).name] = disk.holds(Path(draft))
        replace(draft, target)

    monkeypatch.setattr(os, "replace", watched)
    rt.tune("memory")
    assert was_whole["fstab"]
    assert all(was_whole.values()), was_whole


@pytest.mark.parametrize("loader", ["grub", "u-boot-menu", "extlinux", "systemd-boot", "raspberry-pi"])
def test_a_power_cut_after_a_tune_or_a_revert_loses_nothing(rt, machine, disk, loader):
    machine.use_loader(loader)
    disk.flush_all()
    rt.tune("kernel", "boot")
    assert "isolcpus" in machine.next_line()
    assert disk.at_risk("boot", "etc", "var", "usr") == []
    rt.step("revert", rt_revert_confirm=True)
    assert "isolcpus" not in machine.next_line()
    assert disk.at_risk("boot", "etc", "var", "usr") == []


def test_a_guests_disk_is_whole_before_it_takes_its_name(machine, disk):
    with FixtureHost(str(machine.root)).creating("/var/lib/images/vnf1.qcow2") as draft:
        Path(draft).write_text("a system")
    assert disk.at_risk("var") == []


def test_a_file_that_another_program_renamed_into_place_lasts(machine, disk):
    """update-grub writes grub.cfg.new, and renames it."""
    machine["boot/grub/grub.cfg.new"] = "a new menu"
    (machine.root / "boot/grub/grub.cfg.new").replace(machine.root / "boot/grub/grub.cfg")
    assert disk.at_risk("boot") == ["/boot/grub/grub.cfg"]
    FixtureHost(str(machine.root)).flush("/boot/grub/grub.cfg")
    assert disk.at_risk("boot") == []
