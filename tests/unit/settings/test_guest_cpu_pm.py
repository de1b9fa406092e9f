"""rt_domains[].cpu_pm, which passes an option to QEMU."""

import re
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
from ansible_collections.quietcore.linux.plugins.module_utils._domain.document import Document
from ansible_collections.quietcore.linux.plugins.module_utils._domain.tuning import differences
from fake import libvirt

QEMU = "http://libvirt.org/schemas/domain/qemu/1.0"
OURS = ["--overcommit", "mem-lock=on,cpu-pm=on"]
PLAIN = {"name": "vnf", "cpus": "5-6"}
WITH_PM = {**PLAIN, "cpu_pm": True}


@pytest.fixture
def kvm(virt, monkeypatch):
    """The test driver has no KVM, and drops <qemu:commandline>. So that is kept in <metadata> behind the scenes."""
    binding = libvirt.binding()
    define, describe = binding.virConnect.defineXML, binding.virDomain.XMLDesc
    arguments = re.compile("<qemu:commandline.*</qemu:commandline>", re.DOTALL)

    def move(text, before):
        return arguments.sub("", text).replace(before, "".join(arguments.findall(text)) + before)

    def defining(connection, text):
        ElementTree.fromstring(text)
        return define(connection, move(re.sub("type=.kvm.", "type='test'", text), "</metadata>"))

    def describing(domain, flags):
        text = move(describe(domain, flags), "</domain>").replace(f' xmlns:qemu="{QEMU}"', "")
        return text.replace("type='test'", "type='kvm'" + f" xmlns:qemu='{QEMU}'" * ("<qemu:" in text))

    monkeypatch.setattr(binding.virConnect, "defineXML", defining)
    monkeypatch.setattr(binding.virDomain, "XMLDesc", describing)
    virt.define("vnf", running=True)
    return virt


def words(text):
    return [node.get("value") for node in ElementTree.fromstring(text).iterfind(f"{{{QEMU}}}commandline/{{{QEMU}}}arg")]


def add_by_hand(kvm, *added):
    root = ElementTree.fromstring(kvm.stored("vnf"))
    if (line := root.find(f"{{{QEMU}}}commandline")) is None:
        line = ElementTree.SubElement(root, f"{{{QEMU}}}commandline")
    line.extend(ElementTree.Element(f"{{{QEMU}}}arg", value=word) for word in added)
    ElementTree.register_namespace("qemu", QEMU)
    kvm.connection.defineXML(ElementTree.tostring(root, encoding="unicode"))


def test_it_needs_a_restart_and_revert_leaves_no_trace(rt, kvm):
    rt.settle(rt_domains=[PLAIN], rt_allow_guest_restart=True)
    assert words(kvm.stored("vnf")) == []
    assert rt.tune(rt_domains=[WITH_PM], rt_allow_guest_restart=False).state("vnf") == "pending"
    assert (words(kvm.stored("vnf")), words(kvm["vnf"].XMLDesc(0))) == (OURS, [])
    rt.tune(rt_domains=[WITH_PM])
    assert (words(kvm["vnf"].XMLDesc(0)), rt.tune(rt_domains=[WITH_PM]).changed) == (OURS, False)
    rt.revert()
    assert "commandline" not in kvm.stored("vnf") + kvm["vnf"].XMLDesc(0)


def test_the_users_arguments_from_before_and_after_outlast_it(rt, kvm):
    add_by_hand(kvm, "-fw_cfg", "name=opt/a,string=b", "-no-reboot")
    rt.settle(rt_domains=[WITH_PM], rt_allow_guest_restart=True)
    add_by_hand(kvm, "-d", "guest_errors")
    assert not rt.tune().changed
    assert words(kvm.stored("vnf")) == ["-fw_cfg", "name=opt/a,string=b", "-no-reboot", *OURS, "-d", "guest_errors"]
    rt.tune(rt_domains=[PLAIN])
    assert words(kvm.stored("vnf")) == ["-fw_cfg", "name=opt/a,string=b", "-no-reboot", "-d", "guest_errors"]


@pytest.mark.parametrize(
    ("edit", "others", "cause"),
    [
        ({"cpus": "4-5"}, [], "CPU 4, which is not isolated"),
        ({"cpus": [5, 5], "realtime_vcpus": "none"}, [], "two of its vCPUs share a CPU"),
        ({"emulator_cpus": 5}, [], "CPU 5, which rt_domains[vnf].emulator_cpus also has"),
        ({}, [{"name": "web", "cpus": [5, 7]}], "CPU 5, which rt_domains[web].cpus also has"),
        ({"locked": False}, [], "Remove locked: false"),
    ],
)
def test_a_shared_cpu_is_refused_before_any_write(rt, kvm, edit, others, cause):
    kvm.define("web")
    before = kvm.stored("vnf")
    message = rt.refusal(rt_domains=[{**WITH_PM, **edit}, *others])
    assert ("rt_domains[vnf].cpu_pm" in message, cause in message, kvm.stored("vnf")) == (True, True, before), message


def test_an_unmanaged_domain_on_its_cpu_and_the_users_own_overcommit_are_refused(rt, kvm):
    web = kvm.define("web", cputune="<vcpupin vcpu='0' cpuset='5'/>")
    assert "CPU 5, which the domain web also has" in rt.refusal(rt_domains=[WITH_PM])
    web.undefine()
    add_by_hand(kvm, "-overcommit", "cpu-pm=on")
    assert "has -overcommit already" in rt.refusal(rt_domains=[WITH_PM])


def test_a_guest_that_has_left_the_inventory_keeps_its_cpus_to_itself(rt, kvm):
    rt.settle(rt_domains=[WITH_PM])
    kvm.define("web")
    assert "rt_domains[vnf].cpu_pm" in rt.refusal(rt_domains=[{"name": "web", "cpus": [5, 7]}])


def test_it_needs_kvm_on_x86(rt, virt, machine):
    virt.define("vnf")
    assert "this one is test" in rt.refusal(rt_domains=[WITH_PM])
    machine["proc/cpuinfo"] = "processor\t: 0\nCPU architecture: 8"
    machine["dev/kvm"] = ""
    assert "only x86 has it" in rt.refusal(rt_domains=[WITH_PM])


def test_libvirts_schema_and_qemus_parser_take_it():
    if not shutil.which("qemu-system-x86_64"):
        pytest.skip("needs QEMU")
    document = Document("<domain type='test'><name>a</name><memory>1024</memory><os><type>hvm</type></os></domain>")
    for slot, (_before, after) in differences(document, {"cpu_pm": True}).items():
        document.put(slot, after)
    libvirt.Virt().connection.defineXMLFlags(str(document), libvirt.binding().VIR_DOMAIN_DEFINE_VALIDATE)
    # QEMU reads its options in order, so it ends at a bad one before it gets to --version.
    statuses = [
        subprocess.run(["qemu-system-x86_64", *options, "--version"], capture_output=True, check=False).returncode
        for options in (words(str(document)), ["--overcommit", "cpu-mp=on"])
    ]
    assert statuses == [0, 1]
