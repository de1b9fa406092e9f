"""Editing a domain in place."""

from xml.etree import ElementTree

import corpus
import pytest
from ansible_collections.quietcore.linux.plugins.module_utils._domain.document import Document, redact
from ansible_collections.quietcore.linux.plugins.module_utils._domain.edit import tune_domain
from ansible_collections.quietcore.linux.plugins.module_utils._domain.summary import summarise_domain
from ansible_collections.quietcore.linux.plugins.module_utils._domain.tuning import differences
from ansible_collections.quietcore.linux.plugins.module_utils._errors import RtError
from fake import libvirt

EVERYTHING = {
    "vcpu_pins": {"0": 5},
    "emulator_cpus": "0-1",
    "iothread_cpus": [0],
    "realtime_vcpus": [0],
    "kvmclock": False,
    "native_tsc": True,
    "host_passthrough": True,
    "dedicated_cpus": True,
    "pmu": False,
    "balloon": False,
    "locked": True,
    "merge_pages": False,
    "page_kib": 2048,
    "memory_nodes": 0,
}
OURS = (
    *(f"/cputune/{tag}" for tag in ("vcpupin", "emulatorpin", "iothreadpin", "vcpusched")),
    *(f"/memoryBacking/{tag}" for tag in ("locked", "nosharepages", "hugepages", "access")),
    *(
        "/cpu/model",
        "/cpu/vendor",
        "/features/pmu",
        "/features/kvm/hint-dedicated",
        "/devices/memballoon",
        "/numatune/memory",
        "/numatune/memnode",
    ),
)


def others(text):
    """Every element that is not ours to set, as ElementTree reads it."""

    def walk(node, path):
        if path in OURS or node.get("name") in ("kvmclock", "tsc", "invtsc") or (path == "/clock" and not len(node)):
            return
        if path not in (
            "/cpu",
            "/cputune",
            "/memoryBacking",
            "/features",
            "/features/kvm",
            "/numatune",
            "/devices",
            "/clock",
        ):
            attributes = {name: value for name, value in node.items() if (path, name) != ("/vcpu", "placement")}
            yield path, sorted(attributes.items()), (node.text or "").strip()
        for child in node:
            yield from walk(child, f"{path}/{child.tag}")

    return sorted(walk(ElementTree.fromstring(text), ""))


def edit(text, tuning):
    document = Document(text)
    changes = differences(document, tuning)
    for slot, (_before, after) in changes.items():
        document.put(slot, after)
    return str(document), changes


def module(name="plc1", check=False, **options):
    defaults = {"uri": libvirt.URI, "allow_disruption": False, "allow_restart": False, "shutdown_timeout": 1}
    return tune_domain({**defaults, "name": name, **options}, check)


@corpus.each("domains/*.xml")
def test_real_domains_lose_nothing_and_a_second_edit_changes_nothing(path):
    before = path.read_text()
    after, changes = edit(before, EVERYTHING)
    assert others(after) == others(before)
    assert ElementTree.fromstring(after).find("cputune/vcpupin[@vcpu='0']").get("cpuset") == "5"
    assert edit(after, EVERYTHING) == (after, {})
    assert summarise_domain(Document(after))["realtime_cpus"] == [5]
    document = Document(after)
    for slot, (original, _ours) in changes.items():
        document.put(slot, original)
    assert sorted(node.tag for node in ElementTree.fromstring(str(document)).iterfind("*/*")) == sorted(
        node.tag for node in ElementTree.fromstring(before).iterfind("*/*")
    )


@corpus.each("domains/*.xml")
def test_real_domains_through_real_libvirt(path):
    virt = libvirt.Virt()
    try:
        name = virt.connection.defineXML(path.read_text()).name()
    except libvirt.binding().libvirtError:
        pytest.skip("this libvirt cannot define it even unedited")
    before = virt.stored(name)
    assert module(name, **EVERYTHING)["changed"]
    assert others(virt.stored(name)) == others(before)
    assert not module(name, **EVERYTHING)["changed"]


def test_one_pin_changes_and_secrets_survive_unseen():
    virt = libvirt.Virt()
    virt.define("plc1")
    before = virt.stored("plc1")
    assert module(vcpu_pins={1: "6"}, check=True)["changed"]
    assert virt.stored("plc1") == before
    result = module(vcpu_pins={1: "6"})
    assert virt.stored("plc1").replace("    <vcpupin vcpu='1' cpuset='6'/>\n", "") == before
    assert "passwd='dummy1'" in before
    assert "dummy1" not in str(result)
    shown = '<domain>\n  <name>plc1</name>\n  <cputune>\n    <vcpupin vcpu="1" cpuset="6"/>\n  </cputune>\n</domain>\n'
    assert (result["diff"]["after"], result["restart_required"]) == (shown, False)


def test_timers_and_shares_stay_and_nothing_doubles():
    text = libvirt.xml("plc1")
    for cpu in (5, 6):
        text, _changes = edit(text, {"kvmclock": False, "vcpu_pins": {1: cpu}})
    root = ElementTree.fromstring(text)
    assert [timer.get("name") for timer in root.iterfind("clock/timer")] == ["rtc", "hpet", "kvmclock"]
    assert [node.tag for node in root.iterfind("cputune/*")] == ["shares", "vcpupin"]
    assert "<x:tag" in text


def test_a_running_domain_is_restarted_only_with_consent():
    virt = libvirt.Virt()
    first = virt.define("plc1", running=True).ID()
    assert [
        (result["changed"], result["restart_required"]) for result in (module(locked=True), module(locked=True))
    ] == [(True, True), (False, True)]
    assert virt["plc1"].ID() == first
    assert not module(locked=True, allow_restart=True)["restart_required"]
    assert virt["plc1"].ID() > first


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"vcpu_pins": {4: 5}}, "no vCPU 4"),
        ({"realtime_vcpus": "2"}, "no vCPU 2"),
        ({"vcpu_pins": {0: 6, 1: 6}, "realtime_vcpus": "0-1", "emulator_cpus": 0}, "share CPU 6"),
        ({"vcpu_pins": {1: 5}, "realtime_vcpus": 1, "emulator_cpus": "5"}, "starve QEMU"),
        ({"vcpu_pins": {1: 5}, "realtime_vcpus": 1}, "not pinned"),
        ({"emulator_cpus": ""}, "names no CPU"),
        ({"name": "absent"}, "no such domain"),
        ({"page_kib": -5}, "could not define"),
    ],
)
def test_refusals(options, cause):
    virt = libvirt.Virt()
    virt.define("plc1")
    before = virt.stored("plc1")
    with pytest.raises(RtError, match=cause):
        module(**options)
    assert virt.stored("plc1") == before


@pytest.mark.parametrize(
    "text",
    [
        "<graphics passwd='hu\"sh'/>",
        '<arg value="-spice port=1,password=hush,x=1"/>',
        "<arg value='secret,id=a,data=hush'/>",
    ],
)
def test_redaction(text):
    assert "sh" not in redact(text)
    assert redact(text).endswith("/>")
