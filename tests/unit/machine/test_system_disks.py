"""The controllers beneath the system's disks, on storage as servers have it."""

import pytest
from ansible_collections.quietcore.linux.plugins.module_utils._machine.fixture import FixtureHost
from ansible_collections.quietcore.linux.plugins.module_utils._settings.boot.kernel_fitness import (
    needs_initrd,
    shortcoming,
)
from fake.machine import ORDINARY, REALTIME

FIRST, SECOND, SPARE = (f"0000:5{bus}:00.0" for bus in range(3))


def controller(machine, number):
    """Return the folder of a new NVMe controller."""
    address = (FIRST, SECOND, SPARE)[number]
    device = f"sys/devices/pci0000:4f/0000:4f:00.{number}/{address}"
    machine[f"{device}/nvme/nvme{number}/transport"] = "pcie"
    machine["sys/module/nvme/initstate"] = "live"
    machine.link(f"{device}/driver/module", "sys/module/nvme")
    machine.link(f"sys/bus/pci/devices/{address}", device)
    return f"{device}/nvme/nvme{number}"


def partition(machine, disk):
    folder = f"{disk}/{disk.rpartition('/')[2]}p2"
    machine[f"{folder}/partition"] = 2
    return folder


def plain_disk(machine, number):
    return partition(machine, f"{controller(machine, number)}/nvme{number}n1")


def multipath(machine):
    subsystem = "sys/devices/virtual/nvme-subsystem/nvme-subsys0"
    for number in (0, 1):
        machine.link(f"{subsystem}/nvme{number}", controller(machine, number))
    return partition(machine, f"{subsystem}/nvme0n1"), "ext4"


def partition_of_md(machine):
    array = "sys/devices/virtual/block/md126"
    machine[f"{array}/md/level"] = "raid1"
    for number in (0, 1):
        machine.link(f"{array}/slaves/nvme{number}n1p2", plain_disk(machine, number))
    return partition(machine, array), "ext4"


def lvm_on_multipath(machine):
    machine.link("sys/devices/virtual/block/dm-0/slaves/nvme0n1p2", multipath(machine)[0])
    return "sys/devices/virtual/block/dm-0", "xfs"


def btrfs_mirror(machine):
    disks = [plain_disk(machine, number) for number in (0, 1)]
    for disk in disks:
        machine.link(f"sys/fs/btrfs/1234/devices/{disk.rpartition('/')[2]}", disk)
    return disks[0], "btrfs"


@pytest.fixture(autouse=True, params=[multipath, partition_of_md, lvm_on_multipath, btrfs_mirror])
def root_disk(machine, request):
    folder, kind = request.param(machine)
    name = folder.rpartition("/")[2]
    machine.link(f"sys/class/block/{name}", folder)
    machine["proc/self/mountinfo"] = f"29 1 259:2 / / rw - {kind} /dev/{name} rw"
    controller(machine, 2)


def guest(address):
    return {"name": "du", "cpus": "5-6", "memory": "1G", "image": "/etc/fstab", "nics": [{"pci": address}]}


def test_no_guest_gets_a_controller_of_the_systems_disk(rt, virt):
    for address in (FIRST, SECOND):
        assert "since the disk of / needs it" in rt.refusal(rt_domains=[guest(address)])
    assert not rt.step("plan", rt_domains=[guest(SPARE)]).error


def test_a_new_kernel_must_have_the_controllers_driver(machine):
    machine.add_modules(ORDINARY, ["nvme"])
    machine.add_modules(REALTIME, ["ahci"])
    fault = shortcoming(FixtureHost(str(machine.root)), REALTIME, running=ORDINARY, runs_guests=False, ignored=())
    assert "lacks nvme, which the disk of / needs" in fault


def test_a_driver_that_boot_shares_with_the_root_still_needs_an_initrd(machine):
    machine["proc/self/mountinfo"] += "\n" + machine["proc/self/mountinfo"].replace(" / / ", " / /boot ")
    machine.add_modules(REALTIME, ["nvme"])
    assert needs_initrd(FixtureHost(str(machine.root)), REALTIME)
