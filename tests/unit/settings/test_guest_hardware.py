"""A guest's virtual hardware, its timer, and the threads that the kernel runs for it."""

import subprocess
from xml.etree import ElementTree

import corpus
import pytest
from ansible_collections.quietcore.linux.plugins.module_utils._domain import create
from ansible_collections.quietcore.linux.plugins.module_utils._domain.document import Document
from ansible_collections.quietcore.linux.plugins.module_utils._domain.hardware import hardware_advice
from ansible_collections.quietcore.linux.plugins.module_utils._machine.fixture import FixtureHost
from ansible_collections.quietcore.linux.plugins.module_utils._machine.host import Host
from fake import libvirt

# The parts of virt-install 4.1's XML for a UEFI guest that matter here.
INSTALLED = """<domain type='{type}'><name>vnf</name><memory>1048576</memory><vcpu>3</vcpu>
  <os><type arch='{arch}'>hvm</type></os><features><acpi/></features><cpu mode='{mode}'>{cpu}</cpu>
  <clock offset='utc'><timer name='pit' tickpolicy='delay'/><timer name='hpet' present='no'/></clock>
  <devices><controller type='usb' model='none'/><console type='pty'/>
    <channel type='unix'><source mode='bind'/><target type='virtio' name='org.qemu.guest_agent.0'/></channel>
    <tpm model='tpm-crb'><backend type='emulator'/></tpm>
    <rng model='virtio'><backend model='random'>/dev/urandom</backend></rng>
  </devices></domain>"""
GUEST = {"name": "vnf", "cpus": "5-6"}


def installed(**shape):
    return INSTALLED.format(**{"type": "kvm", "arch": "i686", "mode": "host-passthrough", "cpu": "", **shape})


def host_with(machine, flags):
    machine["proc/cpuinfo"] = machine["proc/cpuinfo"].replace("vmx", f"vmx {flags}")
    return FixtureHost(str(machine.root))


@pytest.mark.parametrize(
    ("shape", "flags", "expected"),
    [
        ({}, "rdrand", {"cache", "feature", "vmport"}),
        ({}, "", {"cache", "feature", "vmport", "rng"}),
        ({"mode": "host-model"}, "rdrand", {"vmport", "rng"}),
        ({"type": "qemu", "mode": "maximum"}, "rdrand", {"vmport", "rng"}),
        ({"arch": "aarch64"}, "", {"rng"}),
    ],
)
def test_a_new_guest_gets_what_its_cpu_allows(machine, monkeypatch, shape, flags, expected):
    monkeypatch.setattr(Host, "run", lambda _host, *argv: subprocess.CompletedProcess(argv, 0, installed(**shape)))
    host = host_with(machine, flags)
    source = {"type": "kvm", "memory_kib": 2**20, "vcpus": 3, "uefi": True, "linked": False, "nics": []}
    document = create.describe(host, libvirt.URI, "vnf", source)
    root = ElementTree.fromstring(str(document))
    assert root.find("cpu/topology").attrib == {"sockets": "1", "cores": "3", "threads": "1"}
    tags = {node.tag for node in root.iter()}
    assert tags & {"cache", "feature", "vmport", "rng", "tpm", "console", "channel"} == {
        *expected,
        "console",
        "channel",
    }
    assert hardware_advice(host, document) == []
    assert not create.describe(host, libvirt.URI, "vnf", source, keeps_tsc_adjust=True).find("cpu/feature")
    document.root.setAttribute("type", "test")
    document.find("os/type")[0].setAttribute("arch", "i686")
    libvirt.Virt().connection.defineXMLFlags(str(document), libvirt.binding().VIR_DOMAIN_DEFINE_VALIDATE)


def test_tune_leaves_an_existing_guests_hardware_and_assess_suggests_it(rt, virt, machine):
    host_with(machine, "rdrand")
    virt.connection.defineXML(installed(type="test"))
    rt.settle(rt_domains=[{"name": "vnf", "cpus": "5-7"}])
    stored = virt.stored("vnf")
    assert [tag in stored for tag in ("<topology", "<cache", "<vmport", "<rng", "<tpm")] == [False] * 3 + [True] * 2
    assert "tsc_adjust" not in stored
    machine["run/libvirt/qemu/driver.pid"] = 7
    machine["etc/libvirt/qemu/vnf.xml"] = stored.replace("type='test'", "type='kvm'")
    machine["etc/libvirt/qemu/desktop.xml"] = libvirt.xml("desktop")
    rt.step("assess")
    (found,) = (one for one in rt.report("assessment")["findings"] if one["id"] == "guest-hardware")
    assert found["fix"] == (
        "With virsh edit vnf: give <topology> one socket, add <cache mode='passthrough'/> to <cpu>, "
        "add <feature policy='disable' name='tsc_adjust'/> to <cpu> if the guest has tsc=nowatchdog or tsc=reliable, "
        "remove <rng>, "
        "add <vmport state='off'/>. Keep what a guest needs. tune makes none of these edits"
    )
    rt.step("assess", rt_sysroot=rt.capture())
    assert found in rt.report("assessment")["findings"]


@pytest.mark.parametrize(("sockets", "cells", "is_advised"), [(1, 0, False), (2, 0, True), (2, 2, False), (4, 2, True)])
def test_a_socket_for_each_numa_cell_is_right(machine, sockets, cells, is_advised):
    cpu = f"<topology sockets='{sockets}' cores='2' threads='2'/><numa>{'<cell/>' * cells}</numa>"
    advice = hardware_advice(host_with(machine, ""), Document(installed(cpu=cpu)))
    assert ("<topology>" in advice[0]) == is_advised


@corpus.each("domains/*.xml")
def test_no_advice_for_a_real_domain_takes_a_passed_device_away(machine, path):
    advice = " ".join(hardware_advice(host_with(machine, "rdrand"), Document(path.read_text())))
    assert "USB" not in advice or ElementTree.parse(path).find("devices/hostdev[@type='usb']") is None


@pytest.mark.parametrize(
    ("cpu", "cause"),
    [
        ("<topology sockets='2' cores='2' threads='1'/>", "3 vCPU(s), but its <topology> is 2 sockets x 2 cores x 1"),
        ("<topology sockets='1' dies='2' cores='3' threads='1'/>", "Make their product 3"),
        ("<topology sockets='1' cores='three' threads='1'/>", "<topology>"),
        ("<numa><cell cpus='0-3' memory='1048576'/></numa>", "its NUMA cells name vCPU 3"),
    ],
)
def test_a_topology_that_does_not_match_the_vcpus_is_refused_before_any_write(rt, virt, cpu, cause):
    assert cause in rt.refusal(rt_domains=[{"name": "vnf", "cpus": "5-7", "xml": installed(type="test", cpu=cpu)}])
    assert virt.connection.listAllDomains() == []


def test_a_topology_that_matches_is_kept(rt, virt):
    xml = installed(type="test", cpu="<topology sockets='3' cores='1' threads='1'/>")
    rt.settle(rt_domains=[{"name": "vnf", "cpus": "5-7", "xml": xml}])
    assert "sockets='3'" in virt.stored("vnf")


@pytest.mark.parametrize(
    ("name", "in_kernel", "allowed", "cpu", "is_stray"),
    [
        ("kvm-pit/812", True, "0-4", 1, False),
        # Without nohz_full it may run anywhere, but isolcpus keeps the scheduler from moving it there.
        ("kvm-pit/812", True, "0-7", 1, False),
        ("kvm-pit/812", True, "0-7", 6, True),
        # That is the CPU of vCPU 0, which is not real-time.
        ("kvm-pit/812", True, "5", 5, False),
        # It has slept since it was pinned.
        ("kvm-pit/812", True, "6", 1, True),
        ("vhost-812", True, "6", 6, True),
        ("vhost-812", False, "5-6", 5, True),
    ],
)
def test_audit_fails_for_vhost_or_a_pit_beside_a_real_time_vcpu(
    rt, virt, machine, name, in_kernel, allowed, cpu, is_stray
):
    virt.define("vnf", running=True)
    rt.settle(rt_domains=[GUEST], rt_allow_guest_restart=True)
    machine.add_thread(7_000_001, name, cpu, kernel=in_kernel)
    machine["proc/7000001/task/7000001/status"] = f"Cpus_allowed_list:\t{allowed}"
    ran = rt.step("audit")
    assert ran.state("domain vnf") == ("blocked" if is_stray else "ok")
    assert (f"{name} (thread 7000001) on CPU 6. Move each with taskset -pc 0-4" in ran.text) == is_stray
    assert (bool(ran.error), rt.tune().changed) == (is_stray, False)


@pytest.mark.parametrize(
    ("flags", "is_noted"), [("hypervisor", True), ("hypervisor tsc_deadline_timer", False), ("", False)]
)
def test_verify_in_a_guest_reports_a_missing_tsc_deadline_timer(rt, machine, flags, is_noted):
    rt.settle()
    host_with(machine, flags)
    ran = rt.verify(rt_verify_require_tuning=False)
    assert not ran.error
    assert ["no TSC deadline timer" in text for text in (ran.text, str(rt.report("latency")["notes"]))] == [
        is_noted
    ] * 2
