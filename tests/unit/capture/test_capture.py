"""Saving a machine with a shell alone, and planning from that archive."""

import io
import tarfile

import pytest
from fake import libvirt, sriov
from fake.captures import contents
from fake.machine import CPU

two_sockets = pytest.mark.parametrize("machine", [{"cpus": 32, "threads": 2, "nodes": 2}], indirect=True)
PLANNED = ("isolated_cpus", "housekeeping_cpus", "reserved_cpus", "boot_args", "domains")


def planned(rt, **variables):
    ran = rt.step("plan", **variables)
    assert not ran.error
    return {key: rt.report("plan")[key] for key in PLANNED}, ran.requests


@two_sockets
def test_a_capture_plans_as_the_machine_does_with_no_connection(rt, virt, machine):
    sriov.add_port(machine, node=1)
    virt.define("du")
    machine["etc/libvirt/qemu/du.xml"] = virt.stored("du")
    rt.variables.update(
        rt_isolated_cpus="auto",
        rt_sriov={"fronthaul": {"pf": "fh0", "vfs": 2}},
        rt_reserved={"cores": 1, "near": "fh0"},
        rt_domains=[{"name": "du", "cpus": "auto", "nics": [{"sriov": "fronthaul"}]}],
    )
    live, _requests = planned(rt)
    assert (live["domains"]["du"]["cpus"], live["reserved_cpus"]) == ([9, 10], [15, 31])
    assert planned(rt, rt_sysroot=rt.capture()) == (live, [])


def test_a_capture_does_not_deny_the_machine_its_trial_boot(rt):
    text = rt.step("plan", rt_sysroot=rt.capture()).text
    assert ("does not show whether" in text, "no trial boot" in text, "NO WAY BACK" in text) == (True, False, False)
    assert rt.report("plan")["trial_boot"] is None


def test_a_capture_knows_of_a_trial_boot_that_is_switched_off(rt):
    text = rt.step("plan", rt_sysroot=rt.capture(), rt_boot_trial=False).text
    assert ("no trial boot: rt_boot_trial is off" in text, rt.report("plan")["trial_boot"]) == (True, False)


def test_it_holds_no_secret_and_no_absolute_link_and_writes_nothing_on_the_host(rt, machine):
    machine["etc/libvirt/qemu/du.xml"] = libvirt.xml("du").replace("urn:example", "urn:hush")
    machine["etc/sysctl.d/tfo.conf"] = "net.ipv4.tcp_fastopen_key = hush\nvm.stat_interval = 1"
    machine.add_thread(6_000_000, "hush", 1, kernel=False)
    machine.add_device("net/lan7", "igb")
    before = machine.snapshot()
    files = contents(rt.capture())
    assert machine.snapshot() == before
    assert [name for name, text in files.items() if "hush" in text or "dummy1" in text or text.startswith("/")] == []
    assert ("vm.stat_interval" in files["etc/sysctl.d/tfo.conf"], "<name>du<" in files["etc/libvirt/qemu/du.xml"]) == (
        True,
        True,
    )
    assert files["sys/class/net/lan7"] == "../../devices/pci0000:00/igb.0/net/lan7"


@pytest.mark.parametrize(
    "entries", [[("../out", "")], [("/out", "")], [("etc", "/etc")], [("up", "../.."), ("up/out", "")]], ids=str
)
def test_an_archive_cannot_write_outside_its_folder(rt, tmp_path, entries):
    with tarfile.open(tmp_path / "bad.tar.gz", "w:gz") as archive:
        for name, link in entries:
            entry = tarfile.TarInfo(name)
            entry.type, entry.linkname = (tarfile.SYMTYPE if link else tarfile.REGTYPE), link
            archive.addfile(entry, io.BytesIO())
    assert "leads out of it" in rt.step("plan", rt_sysroot=str(tmp_path / "bad.tar.gz")).error
    assert not list(tmp_path.rglob("out"))


def test_a_file_that_is_no_archive_is_refused(rt, machine):
    assert "it is no archive" in rt.step("plan", rt_sysroot=str(machine.root / "etc/fstab")).error


@two_sockets
@pytest.mark.parametrize("lost", [f"{CPU}/cpu0/topology", "sys/devices/system/node"])
def test_a_dump_without_the_layout_is_refused_for_the_choices_that_go_by_it(rt, machine, lost):
    del machine[lost]
    rt.variables["rt_sysroot"] = str(machine.root)
    assert not rt.step("plan").error
    for choice in ({"rt_isolated_cpus": "auto"}, {"rt_reserved": {"cores": 1}}, {"rt_power_smt": False}):
        assert "does not show the machine's cores" in rt.step("plan", **choice).error


def test_only_a_container_is_tuned_for_another_machine(rt):
    rt.variables["rt_sysroot"] = rt.capture()
    assert "this is no container" in rt.refusal()
    assert "this is no container" in rt.step("revert", rt_revert_confirm=True).error


@two_sockets
def test_a_container_gets_productions_values_and_starts_nothing(rt, virt, machine):
    rt.variables.update(rt_sysroot=rt.capture(), rt_isolated_cpus="auto")
    machine["run/.containerenv"] = ""
    machine[f"{CPU}/online"] = "0-1"
    rt.variables.update(
        rt_workload_services=[{"name": "loop", "cpus": "isolated[0]", "priority": 80}],
        rt_domains=[{"name": "du", "cpus": "9-10", "xml": libvirt.xml("du")}],
    )
    rt.tune()
    assert (
        "isolcpus=managed_irq,domain,1-7,9-15,17-23,25-31" in machine["etc/default/grub.d/zz-quietcore-arguments.cfg"]
    )
    assert "kernel.watchdog = 0" in machine["etc/sysctl.d/99-quietcore-scheduler.conf"]
    assert "kernel.sched_rt_runtime_us" in machine["etc/quietcore/scheduler.json"]
    assert "CPUSchedulingPriority=80" in machine["etc/systemd/system/loop.service.d/quietcore.conf"]
    assert "CPUSchedulingPolicy=" in machine["run/systemd/system/loop.service.d/quietcore_container.conf"].split()
    assert ("cpuset='10'" in virt.stored("du"), virt.running()) == (True, [])
    assert not rt.tune().changed
