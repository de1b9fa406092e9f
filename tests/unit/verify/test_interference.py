"""The turns of threads and the steal time that are counted during a run."""

import pytest
from ansible_collections.quietcore.linux.plugins.module_utils._machine.fixture import FixtureHost
from ansible_collections.quietcore.linux.plugins.module_utils._machine.threads import unit_of
from ansible_collections.quietcore.linux.plugins.module_utils._measure.interference import InterferenceSampler

TASK = "proc/7000000/task/7000000"


def sampled(machine, path, first, *later):
    """Return a sampler's results for CPU 6, where a file has had each of these contents in turn."""
    machine.add_thread(7_000_000, "hog", 6, 99, kernel=False)
    machine[f"{TASK}/cgroup"] = "0::/system.slice/hog.service"
    machine[path] = first
    sampler = InterferenceSampler(FixtureHost(str(machine.root)), {"cpus": [6], "housekeeping": [0]})
    for content in later:
        machine[path] = content
        sampler.sample(1)
    return sampler.results()


@pytest.mark.parametrize(
    ("readings", "total_us", "turn_us"),
    [
        (["9000000 0 1", "9100000 0 11", "9900000 0 13", "9910000 0 14"], 910, 400),
        (["0 0 0", "100000 0 1", "300000 0 1", "300000 0 1", "350000 0 2"], 350, 300),
    ],
    ids=["the longest mean of any sample", "a turn that spans two samples"],
)
def test_a_thread_has_its_longest_turn_and_its_unit(machine, readings, total_us, turn_us):
    (thread,) = sampled(machine, f"{TASK}/schedstat", *readings)["threads"]
    assert (thread["us"], thread["turn_us"], thread["unit"]) == (total_us, turn_us, "hog.service")


def test_steal_time_is_the_least_that_the_worst_sample_proves(machine):
    stats = [
        f"cpu  1 0 1 9 0 0 0 900 0 0\ncpu5 1 0 1 9 0 0 0 {steal * 2} 0 0\ncpu6 1 0 1 9 0 0 0 {steal} 0 0\nintr 5 0"
        for steal in (100, 101, 107, 109)
    ]
    assert sampled(machine, "proc/stat", *stats)["steal"] == [{"cpu": 6, "us": 50_000}]


@pytest.mark.parametrize(
    ("listed", "unit"),
    [
        ("0::/", ""),
        ("0::/machine.slice/machine-qemu.scope/libvirt/vcpu1", "machine-qemu.scope"),
        ("0::/user.slice/user@1000.service/app.slice/loop.service", "loop.service"),
        ("3:cpuset:/rt\n1:name=systemd:/system.slice/cron.service\n0::/", "cron.service"),
        ("0::/robots/arm", "robots/arm"),
    ],
)
def test_the_unit_of_a_thread(machine, listed, unit):
    machine[f"{TASK}/cgroup"] = listed
    assert unit_of(FixtureHost(str(machine.root)), f"/{TASK}") == unit
