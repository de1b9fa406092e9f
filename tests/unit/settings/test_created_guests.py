"""The life of a guest that we created: edits to its entry, its autostart, and its move to another hypervisor.

The disks and seeds come from the real qemu-img and xorriso. virt-install's XML is a stand-in.
"""

import json
import re
import shutil
import subprocess

import pytest
from ansible_collections.quietcore.linux.plugins.module_utils._domain import create
from ansible_collections.quietcore.linux.plugins.module_utils._machine.host import Host
from ansible_collections.quietcore.linux.plugins.plugin_utils._steps.session import inventory
from fake import libvirt, sriov

DISK = "var/lib/libvirt/images/vnf.qcow2"
BRIDGE = {"bridge": "br0"}
FROM_XML = {"name": "vnf", "cpus": "5-6", "xml": libvirt.xml("vnf")}
FROM_IMAGE = {
    "name": "vnf",
    "cpus": "5-6",
    "memory": "1G",
    "image": "/srv/base.qcow2",
    "disk_size": "2G",
    "nics": [BRIDGE],
    "user_data": {"password": "dummy2"},
}


@pytest.fixture
def tools(rt, virt, machine, monkeypatch):
    if not all(map(shutil.which, ("qemu-img", "xorriso"))):
        pytest.skip("needs qemu-utils and xorriso")
    run = Host.run

    def with_tools(host, *argv, **options):
        if argv[0] == "virt-install":
            assert "--osinfo=linux2020" in argv
            return subprocess.CompletedProcess(argv, 0, libvirt.xml("vnf"), "")
        if argv[0] in ("qemu-img", "xorriso"):
            return subprocess.run(argv, check=True, capture_output=True, text=True)
        return run(host, *argv, **options)

    monkeypatch.setattr(Host, "run", with_tools)
    (machine.root / "srv").mkdir(exist_ok=True)
    for name in ("base", "other"):
        subprocess.run(["qemu-img", "create", "-qf", "qcow2", machine.root / f"srv/{name}.qcow2", "1G"], check=True)


@pytest.fixture
def created(rt, virt, tools):
    rt.settle(rt_domains=[FROM_IMAGE], rt_allow_guest_restart=True)
    assert virt.running() == ["vnf"]
    assert "warning" not in rt.tune().text


EDITS = [
    ({"nics": [{"bridge": "br1"}]}, "nics", "has no NIC with bridge br1"),
    ({"nics": [BRIDGE, {"vhost_user": "/run/vhu0"}]}, "nics", "has no NIC with vhost_user /run/vhu0"),
    ({"nics": [BRIDGE, BRIDGE]}, "nics", "has no NIC with bridge br0"),
    ({"nics": [{**BRIDGE, "queues": 4}]}, "nics", "queues 4"),
    ({"nics": [{**BRIDGE, "mac": "52:54:00:00:00:01"}]}, "nics", "mac 52:54:00:00:00:01"),
    ({"nics": []}, "nics", "still has the NIC with bridge br0"),
    ({"disk_size": "3G"}, "disk_size", "its disk has 2048M"),
    ({"disk_size": "1500M"}, "disk_size", "never shrunk"),
    ({"image": "/srv/other.qcow2"}, "image", "made from /srv/base.qcow2"),
    ({"linked": True}, "linked", "its disk is a copy"),
    ({"uefi": True}, "uefi", "boots without UEFI"),
    ({"user_data": {"password": "dummy3"}}, "user_data", "only at the first boot"),
    ({"network_config": {"version": 2}}, "network_config", "only at the first boot"),
]


def test_each_edit_is_refused_before_any_write(rt, virt, created):
    before = virt.stored("vnf")
    for edit, key, cause in EDITS:
        message = rt.refusal(rt_domains=[{**FROM_IMAGE, **edit}])
        assert f"rt_domains[vnf].{key} cannot be applied" in message
        assert (cause in message, "dummy" in message) == (True, False), message
    assert virt.stored("vnf") == before


def test_an_edit_is_accepted_once_the_guest_matches_it(rt, virt, machine, created):
    virt.connection.defineXML(virt.stored("vnf").replace("br0", "br1"))
    subprocess.run(["qemu-img", "resize", "-q", machine.root / DISK, "3G"], check=True)
    edit = {"nics": [{"bridge": "br1"}], "disk_size": "3G", "user_data": None}
    assert "warning" not in rt.tune(rt_domains=[{**FROM_IMAGE, **edit}]).text


@pytest.mark.parametrize("between", [[], [{"name": "vnf", "cpus": "5-6"}]])
def test_an_edit_is_noticed_after_a_run_without_the_source(rt, created, between):
    rt.tune(rt_domains=between)
    assert "bridge br1" in rt.refusal(rt_domains=[{**FROM_IMAGE, "nics": [{"bridge": "br1"}]}])
    assert "warning" not in rt.tune().text


def test_an_undefined_guest_is_defined_anew_on_its_own_disk_only(rt, virt, created):
    virt["vnf"].destroy()
    virt["vnf"].undefine()
    assert "is never replaced" in rt.refusal(rt_domains=[{**FROM_IMAGE, "image": "/srv/other.qcow2"}])
    rt.tune(rt_domains=[{**FROM_IMAGE, "nics": [{"bridge": "br1"}]}])
    assert "br1" in virt.stored("vnf")


def test_the_way_to_start_afresh_that_a_refusal_gives_works(rt, virt, machine, created):
    edited = [{**FROM_IMAGE, "user_data": {"password": "dummy3"}}]
    paths = re.findall(r"/(var/lib/libvirt/\S+)", rt.refusal(rt_domains=edited))
    virt["vnf"].destroy()
    virt["vnf"].undefine()
    for path in paths:
        del machine[path]
    rt.tune(rt_domains=edited)
    assert b"dummy3" in (machine.root / "var/lib/libvirt/images/vnf-seed.iso").read_bytes()


def as_an_older_release_left_it(machine, key):
    """Take one key out of the guest's record."""
    path = machine.root / "var/lib/quietcore/domain.json"
    ledger = json.loads(path.read_text())
    del ledger["settings"][0]["keys"][key]
    path.write_text(json.dumps(ledger))


def test_edits_that_an_older_release_dropped_only_warn(rt, virt, machine, tools, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(create, "SEED_PUBLISHER", "")
        rt.settle(rt_domains=[FROM_IMAGE])
    plan = machine.root / "etc/quietcore/domain.json"
    plan.write_text(plan.read_text().replace("br0", "br1"))
    before = virt.stored("vnf")
    ran = rt.tune(rt_domains=[{**FROM_IMAGE, "nics": [{"bridge": "br1"}], "user_data": "#cloud-config"}])
    assert (ran.changed, ran.requests, virt.stored("vnf")) == (False, ["survey"], before)
    assert "rt_domains[vnf].nics has no effect" in ran.text
    assert "rt_domains[vnf].user_data has no effect" in ran.text


def test_an_edit_to_the_xml(rt, virt, machine):
    rt.settle(rt_domains=[FROM_XML])
    for old, new in (("br0", "br1"), ("dummy1", "dummy2")):
        assert "defined from other XML" in rt.refusal(
            rt_domains=[{**FROM_XML, "xml": FROM_XML["xml"].replace(old, new)}]
        )
    assert not rt.tune(rt_domains=[{**FROM_XML, "xml": FROM_XML["xml"].replace("\n", "\r\n  ")}]).changed
    as_an_older_release_left_it(machine, "(xml)")
    assert not rt.tune().changed


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({**FROM_XML, "uefi": True}, "uefi is used only with image"),
        ({**FROM_IMAGE, "nics": [{"pci": "0000:3b:00.0", "vlan": 5}]}, "nics[0].vlan cannot be set"),
        ({**FROM_IMAGE, "nics": [{**BRIDGE, "vhost_user_mode": "client"}]}, "is used only with vhost_user"),
        ({**FROM_XML, "priority": 2, "realtime_vcpus": "none"}, "priority is used only with realtime_vcpus"),
    ],
)
def test_a_key_that_creating_would_ignore(rt, virt, machine, entry, cause):
    machine["sys/bus/pci/devices/0000:3b:00.0/numa_node"] = 0
    assert cause in rt.refusal(rt_domains=[entry])


@pytest.mark.parametrize("has_qemu_img", [True, False])
def test_a_first_disk_size_below_the_images_is_refused(rt, machine, tools, has_qemu_img):
    if has_qemu_img:
        machine.add_command("qemu-img")
        subprocess.run(["qemu-img", "create", "-qf", "vmdk", machine.root / "srv/base.qcow2", "1G"], check=True)
    message = rt.refusal(rt_domains=[{**FROM_IMAGE, "disk_size": "512M"}])
    assert "rt_domains[vnf].disk_size: /srv/base.qcow2 has 1024M already" in message
    rt.tune(rt_domains=[{**FROM_IMAGE, "disk_size": "1G"}])


@pytest.mark.parametrize(
    ("flag", "kind", "more", "cause"),
    [
        ("nonstop_tsc", "kvm", {}, "does not show constant_tsc and nonstop_tsc"),
        ("", "qemu", {}, "needs a domain of type kvm"),
        ("", "kvm", {"host_passthrough": False}, "needs a CPU model"),
    ],
)
def test_an_invariant_tsc_that_the_guest_cannot_have_is_refused(rt, virt, machine, flag, kind, more, cause):
    machine["proc/cpuinfo"] = machine["proc/cpuinfo"].replace(flag, "")
    entry = {**FROM_XML, "xml": FROM_XML["xml"].replace("'test'", f"'{kind}'"), **more}
    assert cause in rt.refusal(rt_domains=[{**entry, "invariant_tsc": True}])
    assert not rt.step("plan", rt_domains=[{**entry, "kvmclock": False}]).error


@pytest.mark.parametrize("form", ["$6$rounds=656000${0}${0}{0}", "$y$j9T${0}${0}{0}", "$2b$12${0}{0}"])
def test_another_salt_for_a_password_only_warns(rt, tools, form):
    def entry(salt, user="ops"):
        return {**FROM_IMAGE, "user_data": {"users": [{"name": user, "passwd": form.format(salt * 4)}]}}

    assert "warning" not in rt.settle(rt_domains=[entry("a./1")], rt_allow_guest_restart=True).text
    ran = rt.tune(rt_domains=[entry("Z9/.")])
    assert (ran.changed, "cannot tell a new salt from a new password" in ran.text) == (False, True)
    assert "user_data cannot be applied" in rt.refusal(rt_domains=[entry("Z9/.", user="other")])


def test_a_retired_guest_no_longer_starts_with_the_host(rt, virt):
    rt.settle(rt_domains=[FROM_XML])
    assert virt["vnf"].autostart()
    rt.variables["rt_domains"] = [{"name": "vnf", "state": "unmanaged"}]
    rt.tune()
    assert not virt["vnf"].autostart()
    virt["vnf"].setAutostart(1)
    rt.tune()
    assert virt["vnf"].autostart()


def test_nor_does_one_whose_autostart_an_older_release_did_not_record(rt, virt, machine, created):
    as_an_older_release_left_it(machine, "(autostart)")
    rt.revert()
    assert (virt["vnf"].autostart(), virt.running()) == (0, ["vnf"])


@pytest.mark.parametrize("autostart", [None, True, False])
def test_audit_fails_for_a_guest_that_should_run(rt, virt, autostart):
    rt.settle(rt_domains=[{**FROM_XML, "autostart": autostart}])
    assert not rt.step("audit").error
    virt["vnf"].destroy()
    assert (rt.tune().changed, rt.verify().error) == (False, "")
    ran = rt.step("audit")
    assert (bool(ran.error), "should start with the host, and is shut off" in ran.text) == (autostart is not False,) * 2


def test_a_new_guest_waits_for_its_hypervisors_reboot_without_failing(rt, virt):
    hostvars = {"node1": {"rt_domains": [FROM_XML]}, "vnf": {"rt_isolated_cpus": 1}}
    rt.variables.update(groups={"rt_hypervisors": ["node1"], "rt_guests": ["vnf"]}, hostvars=hostvars)
    rt.tune(rt_domains=[FROM_XML])
    ran = rt.step("tune", inventory_hostname="vnf", group_names=["rt_guests"])
    assert (ran.error, ran.requests) == ("", [])
    assert ran.result["skip_reason"] == "not tuned: its domain first starts after the reboot of node1"


class TestTwoHypervisors:
    """The fake machine is first the hypervisor `old`. Once its domain is gone, it is node1."""

    @pytest.fixture(autouse=True)
    def moved(self, rt, virt):
        rt.variables["groups"] = {"rt_hypervisors": ["old", "node1"], "rt_guests": ["vnf"]}
        virt.define("vnf", running=True)
        assert not rt.step("tune", inventory_hostname="old", rt_domains=[FROM_XML]).error
        assert not rt.step("plan", inventory_hostname="old", rt_domains=[]).error
        virt["vnf"].destroy()
        virt["vnf"].undefine()
        rt.variables.update(rt_domains=[FROM_XML], hostvars={"node1": {"rt_domains": [FROM_XML]}})

    def test_in_one_run(self, rt):
        assert "old holds a domain vnf, so this one would be a second copy" in rt.refusal()

    @pytest.mark.parametrize("older_reports", [False, True])
    def test_under_limit(self, rt, older_reports):
        shutil.rmtree(rt.folder / "scratch")
        if older_reports:
            (rt.folder / "old/domains.json").unlink()
        assert "old held a domain vnf at 2" in rt.refusal()
        assert not rt.step("plan", inventory_hostname="old", rt_domains=[]).error
        assert not rt.step("tune").error

    def test_with_no_report_it_is_unknown(self, rt):
        shutil.rmtree(rt.folder)
        assert "it is not known whether old holds vnf" in rt.step("plan").text

    def test_a_hypervisor_waits_for_one_that_the_task_has_yet_to_read(self, rt, machine):
        shutil.rmtree(rt.folder)
        before = machine.snapshot()
        ran = rt.step("tune", ansible_play_batch=["node1", "old"], **{"__rt_tunes_again": True})
        assert (ran.result["again"], machine.snapshot()) == (True, before)

    def test_a_second_copy_that_exists_fails_the_audit(self, rt, virt):
        virt.define("vnf")
        assert "so this one is a second copy" in rt.step("audit").error

    @pytest.mark.parametrize(("host", "guests"), [("vnf-old", ["vnf", "vnf-old"]), (None, [])])
    def test_each_hypervisor_may_have_its_own_guest_of_one_name(self, rt, host, guests):
        shutil.rmtree(rt.folder / "scratch")
        rt.variables["groups"]["rt_guests"] = guests
        rt.variables["hostvars"]["old"] = {"rt_domains": [{**FROM_XML, "host": host}]}
        assert not rt.step("tune").error

    def test_one_guest_in_both_lists(self, rt):
        shutil.rmtree(rt.folder)
        rt.variables["hostvars"]["old"] = {"rt_domains": [FROM_XML]}
        assert "old also has an entry for the guest vnf" in rt.refusal()


def test_guests_of_one_name_on_two_hypervisors_add_nothing_to_a_run_without_changes(rt, virt, monkeypatch):
    virt.define("vnf")
    rt.variables["groups"] = {"rt_hypervisors": ["node1", "other"], "rt_guests": ["node1-vnf", "other-vnf"]}
    lists = {host: {"rt_domains": [{**FROM_XML, "host": f"{host}-vnf"}]} for host in ("node1", "other")}
    rt.settle(hostvars=lists, **lists["node1"])
    assert not rt.step("plan", inventory_hostname="other", **lists["other"]).error
    shutil.rmtree(rt.folder / "scratch")
    monkeypatch.setattr(inventory, "listed_guests", lambda *_: pytest.fail("it renders another host's variables"))
    ran = rt.step("tune", ansible_play_batch=["node1", "other"], **{"__rt_tunes_again": True})
    assert (ran.error, "again" in ran.result, ran.requests) == ("", False, ["survey"])


def test_the_firmware_is_blamed_only_after_a_boot_with_the_iommus_arguments(rt, virt, machine):
    sriov.add_port(machine, node=0)
    rt.variables.update(rt_sriov={"fh": {"pf": "fh0", "vfs": 1}}, rt_domains=[{**FROM_XML, "nics": [{"sriov": "fh"}]}])
    rt.tune()
    for link in machine.root.glob("sys/bus/pci/devices/*/iommu_group"):
        link.unlink()
    text = rt.tune().text
    assert ("has yet to boot with the IOMMU's arguments" in text, "firmware" in text) == (True, False)
    rt.reboot()
    assert "which the firmware must have switched on" in rt.tune().text
