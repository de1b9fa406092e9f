import json
import re
import tarfile

import corpus
import pytest
from ansible_collections.quietcore.linux.plugins.module_utils._errors import RtError
from ansible_collections.quietcore.linux.plugins.module_utils._machine.devices.interrupts import read_interrupts
from ansible_collections.quietcore.linux.plugins.module_utils._machine.facts import read_machine
from ansible_collections.quietcore.linux.plugins.module_utils._machine.fixture import FixtureHost
from fake.machine import FakeMachine


@corpus.each("topologies/*.json")
def test_real_machines_read_as_lscpu_reads_them_and_plan_offline(path, tmp_path, rt):
    truth = json.loads(path.read_text())
    if "files" in truth:
        for name, text in truth["files"].items():
            FakeMachine(tmp_path / "dump")[name] = text
    else:
        with tarfile.open(path.with_suffix(".tar.gz")) as archive:
            archive.extractall(tmp_path / "dump")
    machine = read_machine(FixtureHost(str(tmp_path / "dump")))
    assert machine["online_cpus"] == truth["online_cpus"]
    assert machine["cores"] == sorted(truth["thread_siblings"])
    assert machine["numa_nodes"] == truth["numa_nodes"]
    assert machine["architecture"] != "unknown"

    ran = rt.step("plan", rt_sysroot=str(tmp_path / "dump"), rt_isolated_cpus="auto", rt_profile="aggressive")
    assert ran.requests == []
    if len(machine["cores"]) == 1:
        assert "leaves none" in ran.error
        return
    plan = rt.report("plan")
    assert sorted(plan["isolated_cpus"] + plan["housekeeping_cpus"]) == truth["online_cpus"]
    assert truth["online_cpus"][0] in plan["housekeeping_cpus"]
    assert all(len({cpu in plan["isolated_cpus"] for cpu in core}) == 1 for core in truth["thread_siblings"])
    assert ("mce=off" in plan["boot_args"]) == (machine["architecture"] == "x86_64")


@corpus.each("interrupts/*.txt")
def test_real_interrupt_tables(path, machine):
    machine["proc/interrupts"] = text = path.read_text()
    interrupts = read_interrupts(FixtureHost(str(machine.root)), range(200))
    without_counts = read_interrupts(FixtureHost(str(machine.root)))
    assert [one[:2] for one in without_counts.values()] == [one[:2] for one in interrupts.values()]
    rows = re.findall(r"^ *(\d+):(.*)", text, re.MULTILINE)
    assert [label for label, interrupt in interrupts.items() if interrupt.is_device] == [label for label, _rest in rows]
    for label, rest in rows:
        assert rest.rstrip().endswith(interrupts[label].name)
        assert not re.search(r"MSI|APIC|GIC|-edge|Level|^\d+ ", interrupts[label].name)
        assert list(interrupts[label].counts) == [int(word[3:]) for word in text.split("\n")[0].split()]


@pytest.mark.parametrize(
    ("release", "version", "realtime"),
    [
        ("6.12.1", "#1 SMP PREEMPT_RT Debian", True),
        ("4.19.1", "#1 SMP PREEMPT RT Mon", True),
        ("6.1.9-rt4", "#2 SMP PREEMPT", False),
        ("6.1.9", "#2 SMP PREEMPT_DYNAMIC", False),
    ],
)
def test_realtime_is_never_guessed_from_the_release(machine, release, version, realtime):
    machine["proc/sys/kernel/osrelease"], machine["proc/sys/kernel/version"] = release, version
    assert read_machine(FixtureHost(str(machine.root)))["kernel"]["realtime"] is realtime


@pytest.mark.parametrize("root", ["", "/", "//", "/tmp/..", "relative"])
def test_a_missing_fixture_root_never_means_the_real_one(root):
    with pytest.raises(RtError, match="other than /"):
        FixtureHost(root)
    with pytest.raises(ValueError, match="no fixture root"):
        FakeMachine(root)


def test_a_missing_stub_is_never_the_real_command(machine):
    with pytest.raises(RtError, match="missing from"):
        FixtureHost(str(machine.root)).run("true")
