"""What a guest's hypervisor sees of its measurement: exits, waits for a CPU, and the threads that took it."""

import os
import signal
import threading
import time

import pytest
from ansible_collections.quietcore.linux.plugins.module_utils._domain.hypervisor import Hypervisor
from ansible_collections.quietcore.linux.plugins.module_utils._engine import requests
from ansible_collections.quietcore.linux.plugins.module_utils._machine.fixture import FixtureHost
from ansible_collections.quietcore.linux.plugins.module_utils._measure import vcpus
from ansible_collections.quietcore.linux.plugins.module_utils._measure.folder import Folder
from ansible_collections.quietcore.linux.plugins.plugin_utils._steps.session.scratch import Scratch
from ansible_collections.quietcore.linux.plugins.plugin_utils._steps.session.session import UnreachableError
from ansible_collections.quietcore.linux.plugins.plugin_utils._verify.exits import exits_of
from fake import libvirt
from fake.machine import FakeMachine

QEMU = 7_000_000
HOG = 7_000_100
JOBS = "var/lib/quietcore/measurement"
SETTINGS = {"rt_max_latency_us": 70, "rt_verify_duration": 1}


@pytest.fixture
def kvm(rt, tmp_path):
    """The hypervisor of the machine under test. vCPUs 5 to 7 run on its CPUs 2 to 4."""
    host = FakeMachine(tmp_path / "kvm").create()
    host["run/libvirt/qemu/vnf.pid"] = QEMU
    for vcpu in (5, 6, 7):
        host.add_thread(QEMU + vcpu, f"CPU {vcpu}/KVM", vcpu - 3, 1, kernel=False)
        (host.root / f"proc/{QEMU}/task").mkdir(parents=True, exist_ok=True)
        (host.root / f"proc/{QEMU + vcpu}/task/{QEMU + vcpu}").rename(host.root / f"proc/{QEMU}/task/{QEMU + vcpu}")
    host.add_thread(HOG, "hog", 3, 50, kernel=False)
    connection = libvirt.Virt()
    connection.define("vnf", running=True)
    rt.settle()
    own = {"rt_domains": [{"name": "vnf", "host": "node1"}], "rt_fixture_root": str(host.root)}
    rt.variables.update(groups={"rt_hypervisors": ["kvm"]}, hostvars={"kvm": {**own, "rt_domain_uri": libvirt.URI}})
    yield host
    del connection


@pytest.fixture
def readings(machine, monkeypatch):
    """Gives each vCPU 15,000 exits between two readings. Lists whether the guest was being measured at each."""
    during = []

    def statistics(_self, _name):
        during.append(Folder(FixtureHost(str(machine.root)), "own").is_running())
        return {f"vcpu.{vcpu}.exits.sum": 15_000 * len(during) + vcpu for vcpu in range(8)}

    monkeypatch.setattr(Hypervisor, "vcpu_statistics", statistics)
    return during


def stored(rt):
    return Scratch(rt.folder / "scratch").measurements["node1"]


def put(host, path, text):
    """Replace a file in one step, as the kernel's files change."""
    (host.root / "draft").write_text(text)
    (host.root / "draft").rename(host.root / path)


def test_a_guest_reports_the_exits_of_its_measured_vcpus(rt, kvm, readings):
    ran = rt.verify(rt_verify_interval_us=200)
    (run,) = rt.report("latency")["runs"]
    # Three vCPUs, each with 5,000 wake-ups.
    assert run["exits"] == {"total": 45_000, "per_second": round(45_000 / run["elapsed"], 1), "per_wakeup": 3}
    assert "exits a second, 3.0 a wake-up" in ran.text
    assert (readings, "var/lib/quietcore" in kvm) == ([False, False], False)


def test_runs_share_their_exits_and_a_tool_that_polls_has_no_wakeups():
    runs = [{"tool": tool, "elapsed": 5, "threads": [{"samples": 100}]} for tool in ("cyclictest", "oslat")]
    assert exits_of({"exits": {"total": 300}}, runs) == {"total": 300, "per_second": 30, "per_wakeup": None, "runs": 2}


def test_a_long_wait_is_counted_with_what_ran_and_many_short_ones_are_not(rt, machine, kvm, readings):
    def disturb():
        while not machine.calls("cyclictest --mlockall"):
            time.sleep(0.02)
        put(kvm, f"proc/{QEMU}/task/{QEMU + 5}/schedstat", "9000000 900000 300")
        put(kvm, f"proc/{QEMU}/task/{QEMU + 6}/schedstat", "9000000 400000 1")
        put(kvm, f"proc/{HOG}/task/{HOG}/schedstat", "400000 0 1")

    machine.update(cyclictest={"maxima": {"6": 410}})
    threading.Thread(target=disturb, daemon=True).start()
    assert "measured 410 us" in rt.verify().error
    seen = stored(rt)["hypervisor"]
    counted = [
        (one["vcpu"], one["longest_wait_us"], [ran["name"] for ran in one["threads"]]) for one in seen["counted"]
    ]
    assert counted == [(5, 3, []), (6, 400, ["hog"]), (7, 0, [])]
    # It tried to trace for the second run, which a fake machine cannot.
    assert ("/sys/kernel/tracing" in seen["why"], seen["exits"]["total"]) == (True, 45_000)
    assert (readings, "var/lib/quietcore" in kvm) == ([False, False], False)


def test_a_trace_keeps_the_longest_waits_with_their_vcpus(kvm, monkeypatch):
    def waits_of(_folder, cpus, threads, over_us):
        assert (cpus, threads, over_us) == ([2, 3], {QEMU + 5, QEMU + 6}, 35)
        yield from ({"cpu": 2 + us % 2, "us": us} for us in range(40, 90))

    monkeypatch.setattr(vcpus, "waits_of", waits_of)
    waits, job = [], {"load_seconds": 60, "watch": {"domain": "vnf", "vcpus": [5, 6], "over_us": 35}}
    vcpus.watch(Folder(FixtureHost(str(kvm.root)), "watch"), job, waits)
    assert [(wait["us"], wait["vcpu"]) for wait in waits] == [(us, 5 + us % 2) for us in range(89, 79, -1)]


def test_a_watch_ends_by_itself(kvm):
    counted, job = [], {"load_seconds": 0.1, "watch": {"domain": "vnf", "vcpus": [5], "over_us": None}}
    vcpus.watch(Folder(FixtureHost(str(kvm.root)), "watch"), job, counted)
    assert counted == [{"vcpu": 5, "cpus": [2], "longest_wait_us": 0, "threads": []}]


@pytest.mark.parametrize("why", ["unreachable: no route", "no domain vnf is running", "libvirt has no such count"])
def test_a_guest_passes_without_its_hypervisors_count(rt, kvm, monkeypatch, why):
    answer = requests.answer

    def unreachable(request, program):
        if request["root"] == str(kvm.root):
            raise UnreachableError("no route")
        return answer(request, program)

    if "unreachable" in why:
        monkeypatch.setattr(requests, "answer", unreachable)
    elif "no domain" in why:
        (kvm.root / "run/libvirt/qemu/vnf.pid").unlink()
    assert not rt.verify().error
    report = rt.report("latency")
    assert (report["passed"], report["runs"][0]["exits"], "var/lib/quietcore" in kvm) == (True, None, False)
    assert any("on the hypervisor kvm" in note and why in note for note in report["notes"]), report["notes"]


@pytest.mark.parametrize("was_watched", [True, False])
def test_a_run_that_is_found_again_is_not_disturbed_for_its_exits(rt, kvm, readings, was_watched):
    for do in ("prepare_measuring", *["start_watch"] * was_watched, "start_measuring"):
        rt.step(do, **{**SETTINGS, "rt_verify_duration": 3})
    assert "found again" in rt.verify(rt_verify_duration=3).text
    assert (bool(rt.report("latency")["runs"][0]["exits"]), readings) == (was_watched, [False, False] * was_watched)


def test_a_guest_that_cannot_start_measuring_leaves_no_watch(rt, machine, kvm, readings):
    machine.add_thread(7_000_000, "robot", 6, 80, kernel=False)
    assert "the CPUs are in use" in rt.verify().error
    assert (len(readings), "var/lib/quietcore" in kvm) == (1, False)


def test_a_load_that_dies_in_the_second_run_is_no_reason_of_the_verdict(rt, machine, kvm, readings, monkeypatch):
    kvm["stubs/stress-ng"] = f"#!/bin/sh\necho $$ > {kvm.root}/load; exec sleep 600"
    (kvm.root / "stubs/stress-ng").chmod(0o755)
    answer = requests.answer

    def answering(request, program):
        if request.get("step") == "explain":
            os.kill(int(kvm["load"]), signal.SIGKILL)
            while not list(kvm.root.glob(f"{JOBS}/hypervisor*/result.json")):
                time.sleep(0.05)
        return answer(request, program)

    monkeypatch.setattr(requests, "answer", answering)
    machine.update(cyclictest={"maxima": {"5": 99}})
    rt.verify(rt_verify_scenarios="cpu", rt_verify_load_on="hypervisor")
    assert rt.report("latency")["reasons"] == [
        "CPU 5: cyclictest measured 99 us, over the limit of 70 us under the load cpu"
    ]
    assert "on kvm, the load cpu ended early" in stored(rt)["result"]["explanation"]["why"]
    assert "var/lib/quietcore" not in kvm


def test_a_hypervisor_outside_rt_target_is_not_touched(rt, kvm, readings):
    groups = {"rt_hypervisors": ["kvm"], "rt_guests": []}
    Scratch(rt.folder / "scratch").target[""] = {"pattern": "node1", "hosts": ["node1"], "groups": groups}
    before = kvm.snapshot()
    assert "on the hypervisor kvm: it is outside rt_target" in rt.verify().text
    assert (rt.report("latency")["passed"], readings, kvm.snapshot()) == (True, [], before)
