"""A boot with quietcore.off applies no run-time setting."""

import re

import pytest
from docs.settings import example_plans
from fake.network import add_interface
from sequences import units

# A trial must be kept or left, a new kernel tried, and a kubelet brought back, in a rescue boot too.
NOT_SWITCHED_OFF = {"quietcore-trial-keeper.service", "quietcore-kernel-update.service", "quietcore-kubelet.service"}


def test_systemd_starts_none_of_our_units_that_tune():
    settings = (one for plan in example_plans().values() for part in plan.concerns.values() for one in part["settings"])
    found = ((re.fullmatch(r"/etc/systemd/system/(quietcore[^/]*)", one["target"]), one["value"]) for one in settings)
    texts = {name[1]: text for name, text in found if name and name[1] not in NOT_SWITCHED_OFF}
    assert {"quietcore.service", "quietcore-devices.socket", "quietcore-sriov.service"} <= set(texts)
    unit_sections = {name: text.partition("\n\n")[0].splitlines() for name, text in texts.items()}
    assert [
        name for name, lines in unit_sections.items() if "ConditionKernelCommandLine=!quietcore.off" not in lines
    ] == []


@pytest.mark.parametrize(
    ("word", "watchdog"), [("quietcore.off", "1"), ("quietcore.off=1", "1"), ("quietcore.offer", "0")]
)
def test_the_engine_sets_nothing_whichever_init_starts_it(rt, machine, word, watchdog):
    rt.settle()
    machine.boot()
    machine["proc/cmdline"] += f" {word}"
    units.run(machine, "quietcore.service")
    assert machine["proc/sys/kernel/watchdog"] == watchdog


@pytest.mark.parametrize(("word", "is_marked"), [("quietcore.off", False), ("quiet", True)])
def test_a_users_service_starts_without_our_packet_marks(rt, machine, word, is_marked):
    add_interface(machine, "lan7", 4)
    machine["sys/fs/cgroup/cgroup.controllers"] = "cpuset cpu"
    machine["sys/fs/cgroup/system.slice/ptp4l.service/cgroup.procs"] = ""
    machine.add_unit("ptp4l.service")
    rt.tune(rt_network_interfaces=[{"name": "lan7", "classes": [{"name": "time", "services": "ptp4l"}]}])
    machine["proc/cmdline"] += f" {word}"
    before = machine.calls("nft")
    units.run(machine, "ptp4l.service.d/quietcore-marks.conf", key="ExecStartPre")
    assert (machine.calls("nft") != before) == is_marked


def test_systemd_does_not_start_the_listener_that_selinux_needs(rt, machine):
    machine["etc/selinux/config"], machine["sys/fs/selinux/enforce"] = "SELINUX=enforcing", 1
    rt.tune()
    assert "\nConditionKernelCommandLine=!quietcore.off\n" in machine["etc/systemd/system/quietcore-listen.service"]
