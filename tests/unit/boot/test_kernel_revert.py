"""revert removes all of a kernel that we installed, and never leaves one that cannot boot as the default."""

import json

import pytest
from fake.machine import ORDINARY, REALTIME

CONSENT = {"rt_revert_confirm": True, "rt_allow_reboot": True}


@pytest.fixture(params=["grub", "systemd-boot"])
def tuned(request, rt, machine):
    machine.use_loader(request.param)
    rt.settle()


def split(machine, release, image="linux-binary", configuration="linux-base"):
    """Give a kernel's image and configuration packages of their own, as Debian does from Linux 6.19."""
    owners = {f"vmlinuz-{release}": f"{image}-{release}", f"config-{release}": f"{configuration}-{release}"}
    packages = {**machine.state["packages"], **dict.fromkeys(owners.values(), "installed")}
    machine.update(owners={**machine.state.get("owners", {}), **owners}, packages=packages)


def test_a_kernel_in_several_packages_goes_whole(rt, machine, tuned):
    split(machine, REALTIME)
    machine.update(packages={**machine.state["packages"], "linux-base": "installed"})
    rt.revert()
    assert (list(machine.root.glob("boot/*-rt-*")), ORDINARY in machine.next_line()) == ([], True)
    assert [name for name in machine.state["packages"] if "-rt" in name or name == "linux-base"] == ["linux-base"]


def test_the_parts_of_a_kernel_that_was_there_before_stay_though_an_old_record_lacks_them(rt, machine, tuned):
    theirs = "5.10.0-1-rt-amd64"
    record = json.loads(machine["var/lib/quietcore/kernel.json"])
    (before,) = (one["keys"]["before"]["original"] for one in record["settings"] if one["kind"] == "kernel")
    before["packages"].append(f"linux-image-{theirs}")
    before["releases"].append(theirs)
    machine["var/lib/quietcore/kernel.json"] = json.dumps(record)
    machine.install_kernel(theirs)
    split(machine, theirs)
    rt.revert()
    assert sorted(name for name in machine.state["packages"] if "-rt" in name) == [
        f"linux-{part}-{theirs}" for part in ("base", "binary", "image")
    ]


def test_the_old_kernel_stays_pinned_while_half_of_ours_is_left(rt, machine):
    machine.use_loader("grub")
    rt.settle()
    split(machine, REALTIME, image="unforeseen")
    for _run in range(2):
        assert f"{REALTIME} has no initrd, so {ORDINARY} stays" in rt.walk("rt_host", "revert", **CONSENT).error
        assert ORDINARY in machine.next_line()
    del machine[f"boot/vmlinuz-{REALTIME}"]
    rt.revert()
    assert not [path for path in machine.snapshot("proc", "sys") if "quietcore" in path]


def test_revert_does_not_reboot_into_an_old_kernel_that_has_lost_its_initrd(rt, machine):
    machine.use_loader("grub")
    rt.settle()
    del machine[f"boot/initrd.img-{ORDINARY}"]
    assert f"{ORDINARY} has no initrd, so {REALTIME} stays" in rt.walk("rt_host", "revert", **CONSENT).error
    assert REALTIME in machine.next_line()
