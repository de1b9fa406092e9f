"""A guest that we stop runs again afterwards, also where its new definition does not start."""

import shutil
from unittest import mock

import pytest
from ansible_collections.quietcore.linux.plugins.module_utils._domain.edit import tune_domain
from ansible_collections.quietcore.linux.plugins.module_utils._domain.hypervisor import Hypervisor
from ansible_collections.quietcore.linux.plugins.module_utils._errors import RtError
from fake import libvirt, tasks

VNF = {"name": "vnf", "cpus": "5-6"}
REASON = "qemu-system-x86_64: The nodes select no CPUs"
CONSENT = {"rt_allow_reboot": True, "rt_allow_guest_restart": True}


@pytest.fixture
def qemu(monkeypatch):
    """QEMU refuses the definitions for which `qemu.refuses` is true. libvirt's test driver starts any."""
    binding = libvirt.binding()
    create, create_from = binding.virDomain.create, binding.virConnect.createXML

    class Qemu:
        @staticmethod
        def refuses(xml):
            return "<numatune>" in xml

    def check(xml):
        if Qemu.refuses(xml):
            raise binding.libvirtError(f"internal error: process exited while connecting to monitor: {REASON}")

    monkeypatch.setattr(binding.virDomain, "create", lambda self: check(self.XMLDesc(3)) or create(self))
    monkeypatch.setattr(binding.virConnect, "createXML", lambda self, xml: check(xml) or create_from(self, xml))
    return Qemu


@pytest.fixture
def found(rt, virt, qemu):
    """The definition of a running guest, on a host that is tuned and needs no reboot."""
    virt.define("vnf", running=True)
    rt.settle()
    return virt.stored("vnf")


def tune(rt, **variables):
    """A run of its own, which knows nothing of a rollout that failed before it."""
    ran = rt.walk("rt_hypervisor", **variables)
    shutil.rmtree(rt.folder / "scratch")
    return ran


def assert_back(ran, virt, definition):
    assert "domain vnf did not start with its new definition, and has its previous one back" in ran.error
    assert REASON in ran.error
    assert (virt.running(), virt.stored("vnf")) == (["vnf"], definition)
    assert "dummy1" in virt["vnf"].XMLDesc(1)
    assert "dummy1" not in str(ran)


@pytest.mark.parametrize("stored_earlier", [False, True])
@pytest.mark.parametrize("disruption", [False, True])
def test_a_restart_for_tuning(rt, virt, qemu, found, stored_earlier, disruption):
    rt.variables["rt_domains"] = [VNF]
    if stored_earlier:
        assert rt.tune().state("domain vnf") == "pending"
    assert_back(tune(rt, rt_allow_guest_restart=True, rt_allow_disruption=disruption), virt, found)
    assert rt.step("audit").state("domain vnf") == "drift"
    qemu.refuses = lambda _xml: False
    assert not tune(rt, rt_allow_guest_restart=True).error
    assert "<numatune>" in virt["vnf"].XMLDesc()
    rt.revert()
    assert virt.stored("vnf") == found


def test_the_previous_definition_is_the_one_that_ran_however_many_were_stored_since(rt, virt, qemu, found):
    qemu.refuses = lambda xml: "cpuset='7'" in xml
    assert not tune(rt, rt_domains=[{**VNF, "kvmclock": False}], rt_allow_guest_restart=True).error
    ran_with = virt.stored("vnf")
    rt.tune(rt_domains=[{**VNF, "cpus": "6,5"}])
    rt.tune(rt_domains=[{**VNF, "cpus": "7,5"}])
    assert_back(tune(rt, rt_domains=[{**VNF, "cpus": "6,7"}], rt_allow_guest_restart=True), virt, ran_with)
    rt.revert()
    assert (virt.running(), virt.stored("vnf")) == (["vnf"], found)


@pytest.mark.parametrize("stored_earlier", [False, True])
def test_a_reboot_of_the_host(rt, virt, qemu, machine, stored_earlier):
    virt.define("vnf", running=True).setAutostart(1)
    found = virt.stored("vnf")
    if stored_earlier:
        rt.tune(rt_domains=[VNF])
    ran = tune(rt, rt_domains=[VNF], **CONSENT)
    assert ran.outcome["rollout"]["rebooted"]
    assert_back(ran, virt, found)
    assert virt["vnf"].autostart()
    rt.revert()
    assert (virt.stored("vnf"), (machine.root / "var/lib/quietcore").exists()) == (found, False)


def test_a_slot_that_left_the_plan_during_a_reboot_is_still_reverted(rt, virt, qemu, found):
    qemu.refuses = lambda xml: "cpuset='7'" in xml
    assert not tune(rt, rt_domains=[{**VNF, "kvmclock": False}], **CONSENT).error
    ran_with = virt.stored("vnf")
    ran = tune(rt, rt_domains=[{**VNF, "cpus": "6-7"}], rt_isolated_cpus="4-7", **CONSENT)
    assert ran.outcome["rollout"]["rebooted"]
    assert_back(ran, virt, ran_with)
    rt.revert()
    assert virt.stored("vnf") == found


@pytest.mark.parametrize("reboot", [False, True])
def test_revert(rt, virt, qemu, found, reboot):
    qemu.refuses = lambda _xml: False
    assert not tune(rt, rt_domains=[VNF], **CONSENT).error
    tuned = virt.stored("vnf")
    qemu.refuses = lambda xml: "<numatune>" not in xml
    ran = rt.walk("rt_host", "revert", rt_revert_confirm=True, rt_allow_guest_restart=True, rt_allow_reboot=reboot)
    assert ran.outcome["rollout"]["rebooted"] == reboot
    assert_back(ran, virt, tuned)
    shutil.rmtree(rt.folder / "scratch")
    qemu.refuses = lambda _xml: False
    rt.revert()
    assert (virt.running(), virt.stored("vnf")) == (["vnf"], found)


@pytest.mark.parametrize("starts", [0, 1])
def test_an_interrupted_run(rt, virt, machine, found, monkeypatch, starts):
    start, calls = Hypervisor.start, []

    def interrupted(self, name):
        if len(calls) == starts:
            raise KeyboardInterrupt
        calls.append(name)
        start(self, name)

    with monkeypatch.context() as patch:
        patch.setattr(Hypervisor, "start", interrupted)
        with pytest.raises(KeyboardInterrupt):
            tune(rt, rt_domains=[VNF], rt_allow_guest_restart=True)
    assert virt.running() == []
    assert "dummy1" not in str(machine.snapshot())
    shutil.rmtree(rt.folder / "scratch")
    assert_back(tune(rt, rt_domains=[VNF], rt_allow_guest_restart=True), virt, found)


def test_a_run_that_is_refused_still_starts_what_an_interrupted_one_left_down(rt, virt, found, interrupted):
    ran = tune(rt, rt_domains=[{**VNF, "cpus": "5,0"}])
    assert "CPU 0, which is not isolated" in ran.error
    assert_back(ran, virt, found)


@pytest.fixture
def interrupted(rt, found, monkeypatch):
    """A run has shut the guest down for a definition that does not start, and got no further."""
    with monkeypatch.context() as patch:
        patch.setattr(Hypervisor, "start", mock.Mock(side_effect=KeyboardInterrupt))
        with pytest.raises(KeyboardInterrupt):
            tune(rt, rt_domains=[VNF], rt_allow_guest_restart=True)


def test_so_does_a_revert_that_fails(rt, virt, machine, found, interrupted):
    machine["var/lib/quietcore/irq.json"] = "{"
    ran = rt.step("revert", rt_revert_confirm=True)
    assert "irq.json is damaged" in ran.error
    assert_back(ran, virt, found)


def test_a_reboot_that_fails_gives_qemus_reason_too(rt, virt, found, monkeypatch):
    rt.tune(rt_domains=[VNF])
    monkeypatch.setattr(rt, "reboot", mock.Mock(side_effect=tasks.TaskFailedError))
    ran = tune(rt, rt_domains=[VNF], rt_isolated_cpus="4-7", **CONSENT)
    assert ("a task failed" in ran.error, "still off" in ran.error) == (True, False)
    assert_back(ran, virt, found)


def test_a_guest_that_refuses_to_shut_down_leaves_no_other_one_down(rt, virt, monkeypatch):
    ask = Hypervisor._ask_to_stop

    def refuse_b(self, name):
        if name == "b":
            raise RtError("domain b is paused")
        ask(self, name)

    monkeypatch.setattr(Hypervisor, "_ask_to_stop", refuse_b)
    untouched = {name: virt.define(name, running=True).ID() for name in "abc"}["c"]
    ran = tune(rt, **CONSENT)
    assert ("domain b is paused" in ran.error, ran.outcome["rollout"]["rebooted"]) == (True, False)
    assert (virt.running(), virt["c"].ID()) == (["a", "b", "c"], untouched)


def test_an_edit_by_someone_else_that_does_not_start_is_kept(rt, virt, qemu, found):
    qemu.refuses = lambda xml: "br9" in xml
    virt.connection.defineXML(found.replace("br0", "br9"))
    ran = tune(rt, rt_domains=[VNF], rt_allow_guest_restart=True)
    assert "only until it next stops" in ran.error
    assert REASON in ran.error
    assert (virt.running(), virt.stored("vnf")) == (["vnf"], found.replace("br0", "br9"))
    assert "br0" in virt["vnf"].XMLDesc()
    assert "passwd='dummy1'" in virt["vnf"].XMLDesc(1)


def test_a_guest_runs_untuned_where_no_tuning_starts_any_more(rt, virt, qemu, found):
    refuses, qemu.refuses = qemu.refuses, lambda _xml: False
    assert not tune(rt, rt_domains=[VNF], **CONSENT).error
    qemu.refuses = refuses
    ran = tune(rt, rt_domains=[{**VNF, "cpus": "6-7"}], **CONSENT)
    assert "It runs untuned" in ran.error
    assert (virt.running(), virt.stored("vnf")) == (["vnf"], found)


def test_a_guest_that_nothing_starts_keeps_its_new_definition_for_the_next_run(rt, virt, qemu, found):
    qemu.refuses = lambda _xml: True
    assert "domain vnf ran before, and stays down" in tune(rt, rt_domains=[VNF], **CONSENT).error
    assert "<numatune>" in virt.stored("vnf")
    qemu.refuses = lambda _xml: False
    assert not tune(rt, rt_domains=[VNF]).error
    assert "<numatune>" in virt["vnf"].XMLDesc()


@pytest.mark.parametrize("stored_earlier", [False, True])
def test_the_module(virt, qemu, stored_earlier):
    virt.define("vnf", running=True)
    found = virt.stored("vnf")
    options = {"uri": libvirt.URI, "name": "vnf", "allow_disruption": False, "shutdown_timeout": 1}
    options.update(memory_nodes=0, host_passthrough=True, balloon=False, kvmclock=False)
    if stored_earlier:
        assert tune_domain({**options, "allow_restart": False}, check_mode=False)["restart_required"]
    with pytest.raises(RtError, match=f"has its previous one back, and runs. .*{REASON}"):
        tune_domain({**options, "allow_restart": True}, check_mode=False)
    assert (virt.running(), virt.stored("vnf")) == (["vnf"], found)


@pytest.mark.parametrize("starts", [False, True])
def test_the_module_starts_a_guest_that_went_down_after_it_gave_up(virt, qemu, monkeypatch, starts):
    virt.define("vnf", running=True)
    found = virt.stored("vnf")
    options = {"uri": libvirt.URI, "name": "vnf", "allow_disruption": False, "shutdown_timeout": 0}
    options.update(allow_restart=True, memory_nodes=0)
    with monkeypatch.context() as patch:
        patch.setattr(Hypervisor, "_ask_to_stop", lambda *_: None)
        with pytest.raises(RtError, match="did not shut down"):
            tune_domain(options, check_mode=False)
    virt["vnf"].destroy()
    assert virt.stored("vnf").count("dummy1") == 1
    assert (tune_domain(options, check_mode=True)["changed"], virt.running()) == (True, [])
    if starts:
        qemu.refuses = lambda _xml: False
        assert tune_domain(options, check_mode=False)["changed"]
        assert not tune_domain(options, check_mode=False)["changed"]
    else:
        with pytest.raises(RtError, match=REASON):
            tune_domain(options, check_mode=False)
    assert (virt.running(), virt.stored("vnf") == found) == (["vnf"], not starts)
