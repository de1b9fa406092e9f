"""Planning and applying a hypervisor's guests, against libvirt's test driver."""

import shutil

import pytest
from ansible_collections.quietcore.linux.plugins.module_utils._domain.hypervisor import Hypervisor
from ansible_collections.quietcore.linux.plugins.module_utils._errors import RtError
from fake import libvirt

POOL = "sys/devices/system/node/node{}/hugepages/hugepages-2048kB/nr_hugepages"
two_sockets = pytest.mark.parametrize("machine", [{"cpus": 32, "threads": 2, "nodes": 2}], indirect=True)
VNF = {"name": "vnf", "cpus": "5-6"}


def auto(name, vcpus=2, **more):
    return {"name": name, "cpus": "auto", "vcpus": vcpus, **more}


def placed(rt):
    return {name: domain["cpus"] for name, domain in rt.report("plan")["domains"].items()}


def test_an_existing_domain_gets_the_standard_profile(rt, virt, machine):
    virt.define("vnf")
    rt.tune(rt_domains=[{"name": "vnf", "cpus": "7, 5"}])
    for wanted in (
        "<vcpupin vcpu='0' cpuset='7'/>",
        "<vcpupin vcpu='1' cpuset='5'/>",
        "<emulatorpin cpuset='0-4'/>",
        "<vcpusched vcpus='1' scheduler='fifo' priority='1'/>",
        "<memory mode='strict' nodeset='0'/>",
        *(
            "<locked/>",
            "<nosharepages/>",
            "<page size='2048' unit='KiB'/>",
            "<pmu state='off'/>",
            "<memballoon model='none'/>",
        ),
    ):
        assert wanted in virt.stored("vnf")
    assert ("kvmclock" in virt.stored("vnf"), virt.running(), machine[POOL.format(0)]) == (False, [], "512")
    assert "options kvm_intel ple_gap=0" in machine["etc/modprobe.d/quietcore-kvm.conf"]
    assert "iommu" not in machine.default_line()


@pytest.mark.parametrize("machine", [{"cpus": 128, "nodes": 4}], indirect=True)
def test_a_no_change_tune_of_fifty_domains_is_one_request(rt, virt):
    for number in range(50):
        virt.define(f"vnf{number}")
    rt.settle(rt_isolated_cpus="auto", rt_domains=[auto(f"vnf{number}") for number in range(50)])
    ran = rt.step("tune")
    assert (ran.changed, ran.requests, "more" in ran.result) == (False, ["survey"], False)


@pytest.mark.parametrize(
    ("domains", "cause"),
    [
        ([{**VNF, "cpus": "6,6", "realtime_vcpus": "0-1"}], "CPU 6 also runs real-time vCPU 0"),
        ([VNF, {"name": "other", "cpus": "7,6"}], "CPU 6 also runs real-time vCPU 1 of vnf"),
        ([{**VNF, "cpus": "5,0"}], "CPU 0, which is not isolated"),
        ([{**VNF, "emulator_cpus": "6"}], "starve QEMU. Choose from the housekeeping CPUs: 0-4"),
        ([{**VNF, "realtime_vcpus": [4]}], "no vCPU 4"),
        ([{**VNF, "cpus": "5-7"}], "3 CPU(s) for 2 vCPU(s)"),
        ([auto("big", 5)], "there are 3: 1 short"),
        ([auto("big", memory="20G")], "5120 MiB short"),
        ([VNF, VNF], "vnf is named 2 times"),
        ([{**VNF, "kvmclok": False}], "Did you mean kvmclock?"),
        ([{**VNF, "memory": "2G"}], "never resized"),
        ([{"cpus": 5}], "name is missing"),
        ([{"name": "new", "cpus": "auto"}], "Give vcpus"),
        ([auto("new", memory="1G", image="/absent.qcow2")], "no such file"),
        ([auto("../new", memory="1G", image="/etc/fstab")], "names the disk"),
        ([auto("new", memory="1G", image="/etc/fstab", nics=[{"pci": "3b:00"}])], "not such an address"),
        ([auto("new", memory="1G", image="/etc/fstab", nics=[{"mac": "52:54:00:00:00:01"}])], "exactly one of"),
        ([auto("new", xml="<domain><graphics passwd='dummy1'>")], "not well formed"),
        ([auto("new", xml=libvirt.xml("old"))], "defines 'old'"),
        ([auto("new", near="lan9")], "no such interface"),
    ],
)
def test_refusals(rt, virt, domains, cause):
    virt.define("vnf")
    before, message = virt.stored("vnf"), rt.refusal(rt_domains=domains)
    assert "rt_domains" in message
    assert cause in message
    assert "dummy1" not in message
    assert virt.stored("vnf") == before


@two_sockets
def test_two_guests_never_share_a_core(rt, virt):
    domains = [{"name": "a", "cpus": "1,2"}, {"name": "b", "cpus": "3,18"}]
    assert "shares the SMT core of CPUs 2,18" in rt.refusal(rt_isolated_cpus="auto", rt_domains=domains)


def test_no_hardware_virtualisation(rt, virt, machine):
    machine["proc/cpuinfo"] = machine["proc/cpuinfo"].replace("vmx", "")
    assert "no hardware virtualisation" in rt.refusal()


def test_a_priority_above_the_kernels_threads_warns(rt, virt):
    text = rt.step("plan", rt_domains=[{**VNF, "priority": 40}], rt_scheduler_thread_priorities={"rcuc": 8}).text
    assert "priority=40 can starve" in text
    assert "rcuc at 8" in text


@two_sockets
def test_auto_takes_whole_free_cores_near_the_nic_and_never_moves_a_guest(rt, virt, machine):
    machine["sys/class/net/lan7/device/numa_node"] = 1
    virt.define("stranger", cputune="<vcpupin vcpu='0' cpuset='18'/>")
    rt.variables.update(rt_isolated_cpus="auto", rt_reserved={"cpus": 1, "hugepages": [{"count": 10, "node": 1}]})
    a, b, c = auto("a", memory="1G"), auto("b", memory="2G"), auto("c", near="lan7", memory="1G")
    rt.tune(rt_domains=[a, b, c])
    assert placed(rt) == {"a": [3, 4], "b": [5, 6], "c": [9, 10]}
    assert rt.report("plan")["domains"]["c"]["emulator_cpus"] == [8, 24]
    assert [machine[POOL.format(node)] for node in (0, 1)] == ["1536", "522"]
    rt.tune(rt_domains=[auto("new", 3), c, b])
    assert placed(rt) == {"new": [3, 4, 7], "b": [5, 6], "c": [9, 10]}


def test_a_domain_that_leaves_the_list_keeps_all_until_it_is_unmanaged(rt, virt, machine):
    virt.define("vnf")
    original = virt.stored("vnf")
    rt.tune(rt_domains=[VNF])
    tuned = virt.stored("vnf")
    assert "state: unmanaged" in rt.tune().text
    assert (virt.stored("vnf"), machine[POOL.format(0)]) == (tuned, "512")
    rt.tune(rt_domains=[{"name": "vnf", "state": "unmanaged"}])
    assert (virt.stored("vnf"), machine[POOL.format(0)]) == (original, "0")


def test_dropping_one_key_reverts_that_one_element(rt, virt):
    virt.define("vnf")
    rt.tune(rt_domains=[VNF])
    before = virt.stored("vnf")
    rt.tune(rt_domains=[{**VNF, "kvmclock": False}])
    assert "<timer name='kvmclock' present='no'/>" in virt.stored("vnf")
    rt.tune(rt_domains=[VNF])
    assert virt.stored("vnf") == before


def test_a_pool_that_someone_made_larger_is_not_shrunk(rt, virt, machine):
    machine[POOL.format(0)] = 2000
    rt.tune(rt_domains=[{**VNF, "memory": "1G"}])
    assert machine[POOL.format(0)] == "2000"
    assert "412 short" in rt.refusal(rt_domains=[{**VNF, "memory": "1G"}], rt_memory_hugepages=[{"count": 100}])


def test_the_role_rt_domain_alone_brings_the_huge_pages_that_it_asks_for(rt, virt, machine):
    virt.define("vnf")
    rt.walk("rt_domain", rt_domains=[VNF])
    assert (machine[POOL.format(0)], machine["sys/kernel/mm/ksm/run"]) == ("512", "1")


def test_an_absent_domain_without_a_source_is_pending(rt, virt):
    assert "pending: domain vnf: it is absent" in rt.tune(rt_domains=[VNF]).text


def test_a_guest_from_xml_first_starts_on_a_tuned_host_and_its_password_stays_out_of_sight(rt, virt, machine):
    rt.variables["rt_domains"] = [{**VNF, "xml": libvirt.xml("vnf")}]
    ran = rt.tune()
    assert (ran.state("domain vnf"), virt.running()) == ("pending", [])
    rt.reboot()
    rt.tune()
    assert (virt.running(), virt["vnf"].autostart()) == (["vnf"], 1)
    assert "dummy1" in virt.stored("vnf")
    assert "dummy1" not in f"{ran} {machine.snapshot()} {rt.report('plan')}"
    virt["vnf"].shutdown()
    assert (rt.tune().changed, virt.running()) == (False, [])


def test_an_existing_disk_is_never_overwritten(rt, virt, machine):
    machine["var/lib/libvirt/images/new.qcow2"] = "precious"
    assert "never overwritten" in rt.refusal(rt_domains=[auto("new", memory="1G", image="/etc/fstab")])


def test_passthrough_brings_the_iommu_arguments(rt, virt, machine):
    machine["sys/bus/pci/devices/0000:3b:02.0/numa_node"] = 0
    rt.step("plan", rt_domains=[auto("new", memory="1G", image="/etc/fstab", nics=[{"sriov": "0000:3B:02.0"}])])
    assert rt.report("plan")["boot_args"][-2:] == ["intel_iommu=on", "iommu=pt"]


def test_a_running_domain_waits_for_consent_to_restart(rt, virt):
    first = virt.define("vnf", running=True).ID()
    assert "pending a guest restart: domain vnf" in rt.settle(rt_domains=[VNF]).text
    assert virt["vnf"].ID() == first
    assert rt.tune(rt_allow_guest_restart=True).state("domain vnf") == "ok"
    assert virt["vnf"].ID() > first


@pytest.mark.parametrize("reboot", [True, False])
def test_revert_restarts_a_guest_once(rt, virt, machine, monkeypatch, reboot):
    virt.define("vnf", running=True)
    original, asked, ask = virt.stored("vnf"), [], Hypervisor._ask_to_stop
    rt.settle(rt_domains=[VNF], rt_allow_guest_restart=True)
    monkeypatch.setattr(Hypervisor, "_ask_to_stop", lambda self, name: asked.append(name) or ask(self, name))
    ran = rt.revert() if reboot else rt.step("revert", rt_revert_confirm=True)
    assert (ran.error, ran.outcome["rollout"]["rebooted"], ran.state("domain vnf")) == ("", reboot, "ok")
    assert (asked, virt.running(), virt.stored("vnf")) == (["vnf"], ["vnf"], original)
    assert "vcpupin" not in virt["vnf"].XMLDesc()
    assert not reboot or not (machine.root / "var/lib/quietcore").exists()
    assert reboot or "kernel.watchdog" in [diff["before_header"] for diff in ran.result["diff"]]


@pytest.mark.parametrize("step", ["plan", "tune"])
def test_the_advice_to_reboot_a_hypervisor_names_both_consents(rt, virt, step):
    virt.define("vnf", running=True)
    advice = rt.step(step, rt_domains=[VNF]).text.splitlines()[-1]
    assert "-e rt_allow_reboot=true" in advice
    assert "-e rt_allow_guest_restart=true" in advice


@pytest.fixture
def due(rt, virt):
    """A hypervisor that is due for a reboot, with two guests running and one stopped."""
    for name in ("a", "b", "stopped"):
        virt.define(name, running=name != "stopped").setAutostart(1)
    rt.variables.update(rt_allow_reboot=True, rt_domain_shutdown_timeout=1)
    assert "needs -e rt_allow_guest_restart=true" in rt.tune().text
    rt.variables["rt_allow_guest_restart"] = True
    assert rt.tune().result["reboot"]
    return rt


def test_exactly_the_running_guests_come_back_after_a_reboot(due, virt, monkeypatch):
    seen = []
    monkeypatch.setattr(
        due, "reboot", lambda real=due.reboot: (seen.append((virt.running(), virt["stopped"].autostart())), real())
    )
    assert not due.roll().error
    assert (seen, virt.running(), virt["stopped"].autostart()) == ([([], 0)], ["a", "b"], 1)


def test_a_guest_that_will_not_shut_down_is_not_forced(due, virt, monkeypatch):
    ask = Hypervisor._ask_to_stop
    monkeypatch.setattr(Hypervisor, "_ask_to_stop", lambda self, name: name == "b" or ask(self, name))
    ran = due.roll()
    assert "domain b did not shut down in 1 s" in ran.error
    assert "ACPI power button" in ran.error
    assert (ran.outcome["rollout"]["rebooted"], virt.running()) == (False, ["a", "b"])


def refuse_shutdown(monkeypatch, state):
    """As libvirt's QEMU driver does in any state but running. Its test driver never refuses."""
    binding = libvirt.binding()

    def refuse(_domain):
        raise binding.libvirtError("domain is not running")

    def state_of(domain):
        if state == "SHUTDOWN" and domain.isActive():
            domain.destroy()
        return getattr(binding, f"VIR_DOMAIN_{state}"), 0

    monkeypatch.setattr(binding.virDomain, "shutdown", refuse)
    monkeypatch.setattr(binding.virDomain, "state", state_of)


def test_a_guest_that_is_just_ending_does_not_stop_the_rollout(due, virt, monkeypatch):
    refuse_shutdown(monkeypatch, "SHUTDOWN")
    ran = due.roll()
    assert (ran.error, ran.outcome["rollout"]["rebooted"], virt.running()) == ("", True, ["a", "b"])


@pytest.mark.parametrize(("state", "cause"), [("PAUSED", "domain a is paused"), ("RUNNING", "could not shutdown")])
def test_a_refused_shutdown_stops_the_rollout_with_its_cause(due, virt, monkeypatch, state, cause):
    refuse_shutdown(monkeypatch, state)
    ran = due.roll()
    assert (cause in ran.error, ran.outcome["rollout"]["rebooted"], virt.running()) == (True, False, ["a", "b"])


@pytest.fixture
def late(due, virt, monkeypatch):
    """Guest b powers off after the run has given up on it."""
    with monkeypatch.context() as patch:
        patch.setattr(Hypervisor, "_ask_to_stop", lambda *_: None)
        assert "did not shut down" in due.roll().error
    virt["b"].destroy()
    shutil.rmtree(due.folder / "scratch")
    return due


@pytest.mark.parametrize("step", ["tune", "revert"])
def test_a_guest_that_shuts_down_too_late_is_started_by_the_next_run(late, virt, step):
    assert not late.step(step, rt_allow_reboot=False, rt_revert_confirm=True).error
    assert virt.running() == ["a", "b"]


def test_a_guest_that_was_shut_down_by_hand_waits_for_the_reboot(late, virt):
    assert late.tune().result["reboot"]
    assert virt.running() == ["a"]
    assert not late.roll().error
    assert virt.running() == ["a", "b"]


def test_a_guest_that_stays_down_fails_and_the_next_run_starts_it(due, virt, monkeypatch):
    def broken(_self, name, *_xml):
        raise RtError(f"no bridge for {name}")

    with monkeypatch.context() as patch:
        patch.setattr(Hypervisor, "start", broken)
        patch.setattr(Hypervisor, "start_once", broken)
        assert "domain a, b ran before, and stays down. no bridge for a" in due.roll().error
    due.tune()
    assert virt.running() == ["a", "b"]


def test_a_hypervisor_measures_only_its_free_cpus(rt, virt):
    rt.settle(rt_domains=[{**VNF, "xml": libvirt.xml("vnf")}])
    assert not rt.verify().error
    assert [thread["cpu"] for thread in rt.report("latency")["runs"][0]["threads"]] == [7]
    assert "Isolate one more" in rt.verify(rt_reserved={"cpus": 7}).error
    assert not rt.verify(rt_reserved={"cpus": 7}, groups={"rt_guests": ["vnf"]}).error
    assert rt.report("latency")["passed"] is None


def linked(hypervisor, guest, entry, isolated):
    hostvars = {hypervisor: {"rt_domains": [{"host": guest, **entry}]}, guest: {"rt_isolated_cpus": isolated}}
    return {"groups": {"rt_hypervisors": [hypervisor], "rt_guests": [guest]}, "hostvars": hostvars}


def test_a_guests_isolated_cpu_must_be_a_realtime_vcpu_seen_from_either_side(rt, virt):
    entry = {"name": "vnf", "host": "g", "cpus": "5-7", "realtime_vcpus": 2}
    assert "its CPU 1 is no real-time vCPU on node1" in rt.refusal(
        rt_domains=[entry], **linked("node1", "g", entry, "1-2")
    )
    inventory = linked("h", "node1", {"name": "vnf", "realtime_vcpus": "6-7"}, "5-7")
    assert "its CPU 5 is no real-time vCPU on h" in rt.refusal(group_names=["rt_guests"], **inventory)


@pytest.mark.parametrize(
    ("kvmclock", "clock", "state"),
    [
        (True, "kvm-clock", "ok"),
        (False, "kvm-clock", "pending"),
        (False, "tsc", "ok"),
        (False, "tsc-early", "ok"),
        (True, "hpet", "blocked"),
    ],
)
def test_a_guests_clocksource(rt, machine, kvmclock, clock, state):
    machine["sys/devices/system/clocksource/clocksource0/current_clocksource"] = clock
    inventory = linked("h", "node1", {"name": "vnf", "kvmclock": kvmclock}, "5-7")
    assert rt.step("plan", group_names=["rt_guests"], **inventory).state("clocksource") == state


def test_guests_of_a_failed_hypervisor_are_not_touched(rt):
    assert rt.step("tune", inventory_hostname="h", rt_isolated_cpus=0).error
    message = rt.refusal(group_names=["rt_guests"], **linked("h", "node1", {"name": "vnf"}, "5-7"))
    assert "not touched, because its hypervisor h failed" in message


def test_a_tuned_guest_is_not_measured_once_its_hypervisor_has_failed(rt):
    rt.variables.update(group_names=["rt_guests"], **linked("h", "node1", {"name": "vnf"}, "5-7"))
    rt.settle()
    assert rt.step("tune", inventory_hostname="h", rt_isolated_cpus=0).error
    assert "not measured, because its hypervisor h failed" in rt.verify().error


def test_a_run_that_reboots_the_host_and_changes_a_domain_restarts_that_guest_once(rt, virt, monkeypatch):
    virt.define("vnf", running=True).setAutostart(1)
    starts = []
    start = Hypervisor.start
    monkeypatch.setattr(Hypervisor, "start", lambda self, name: (starts.append(name), start(self, name)))
    reboot = rt.reboot
    at_boot = []
    monkeypatch.setattr(rt, "reboot", lambda: (at_boot.append(virt["vnf"].autostart()), reboot()))
    ran = rt.walk("rt_hypervisor", rt_domains=[VNF], rt_allow_reboot=True, rt_allow_guest_restart=True)
    assert not ran.error
    assert (at_boot, starts, virt["vnf"].autostart()) == ([0], ["vnf"], 1)
    assert "<vcpupin vcpu='1' cpuset='6'/>" in virt["vnf"].XMLDesc(0)
    assert "domain vnf" in ran.outcome["changed"]
