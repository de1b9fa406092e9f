"""tune loads the module msr, with which a measurement counts SMIs, and revert takes that back."""

import pytest
from fake import commands
from fake.machine import ORDINARY, REALTIME

FILE = "etc/modules-load.d/quietcore-msr.conf"
LOADED = "sys/module/msr/initstate"


def ship_module(machine, release=ORDINARY):
    machine[f"usr/lib/modules/{release}/kernel/arch/x86/kernel/msr.ko.xz"] = ""


def test_it_is_loaded_once_and_at_boot_and_revert_unloads_it(rt, machine):
    ship_module(machine)
    assert rt.step("tune", ["power"], check=True).changed
    assert LOADED not in machine
    rt.tune("power")
    assert (LOADED in machine, machine[FILE].splitlines()[-1]) == (True, "msr")
    assert not rt.tune("power").changed
    rt.reboot()
    assert machine.calls("modprobe") == ["modprobe --use-blacklist -- msr"]
    rt.revert()
    assert (LOADED in machine, "etc/modules-load.d" in machine) == (False, False)


def test_a_module_that_was_loaded_before_stays(rt, machine):
    ship_module(machine)
    machine[LOADED] = "live"
    rt.tune("power")
    rt.revert()
    assert (LOADED in machine, FILE in machine, machine.calls("modprobe")) == (True, False, [])


def test_a_removed_module_is_loaded_again(rt, machine):
    ship_module(machine)
    rt.tune("power")
    del machine["sys/module/msr"]
    assert rt.tune("power").changed
    assert LOADED in machine


def test_a_kernel_that_has_it_built_in_or_lacks_it_runs_no_command(rt, machine):
    rt.settle()
    assert not rt.step("audit").error
    rt.revert()
    assert machine.calls("modprobe") == []


def test_revert_unloads_what_our_file_loaded_into_a_later_kernel(rt, machine):
    ship_module(machine, REALTIME)
    rt.tune("power")
    machine[LOADED] = "live"
    rt.revert()
    assert LOADED not in machine


def test_a_module_that_does_not_load_fails_nothing_and_is_tried_once_in_a_boot(rt, machine, monkeypatch):
    ship_module(machine)
    ship_module(machine, REALTIME)
    run = commands.run
    tries = []
    monkeypatch.setattr(
        commands, "run", lambda one, name, words: tries.append(words) if name == "modprobe" else run(one, name, words)
    )
    rt.tune()
    rt.reboot()
    assert not rt.step("audit").error
    for _run in range(2):
        ran = rt.tune()
        assert (ran.state("quietcore-msr"), ran.changed) == ("unsupported", False)
    assert len(tries) == 2


def test_beside_a_thread_that_never_sleeps_it_is_left_to_the_boot_and_nothing_is_pending(rt, machine):
    ship_module(machine)
    machine["proc/sys/kernel/sched_rt_runtime_us"] = -1
    machine.add_thread(6_000_000, "poller", 5, priority=50, kernel=False, state="R")
    assert rt.tune("power").state("quietcore-msr") != "pending"
    ran = rt.tune("power")
    assert (ran.state("quietcore-msr"), ran.changed) == ("unsupported", False)
    assert (FILE in machine, machine.calls("modprobe")) == (True, [])
    rt.tune("power", rt_allow_disruption=True)
    assert LOADED in machine


@pytest.mark.parametrize(
    ("cpuinfo", "variables"),
    [
        (("GenuineIntel", "AuthenticAMD"), {}),
        (("vmx", "hypervisor"), {}),
        (("", ""), {"group_names": ["rt_guests"], "machine": "guest"}),
        (("", ""), {"rt_power_count_smis": False}),
        (("", ""), {"rt_workload_drivers_off": ["msr"]}),
    ],
)
def test_where_it_does_not_apply_nothing_is_written(rt, machine, cpuinfo, variables):
    ship_module(machine)
    machine["proc/cpuinfo"] = machine["proc/cpuinfo"].replace(*cpuinfo)
    rt.tune("power", **variables)
    assert (FILE in machine, LOADED in machine) == (False, False)


def test_a_container_gets_no_module(rt, machine):
    ship_module(machine)
    machine["run/.containerenv"] = ""
    rt.tune("power")
    assert (FILE in machine, LOADED in machine) == (False, False)
