"""The real calls that a fixture replaces, each on a child process. None starts a real-time task: the VMs test those."""

import os
import subprocess
from types import SimpleNamespace

import pytest
from ansible_collections.quietcore.linux.plugins.module_utils._machine.host import Host
from ansible_collections.quietcore.linux.plugins.module_utils._measure.process import launch

CPU = max(os.sched_getaffinity(0))


@pytest.fixture
def child():
    with subprocess.Popen(["sleep", "60"]) as process:
        yield process.pid
        process.kill()


def test_a_threads_affinity(child):
    Host().set_affinity(child, [CPU])
    assert os.sched_getaffinity(child) == {CPU}


def test_a_threads_policy(child):
    Host().set_scheduler(child, "batch", 0)
    assert os.sched_getscheduler(child) == os.SCHED_BATCH


def test_a_tool_starts_on_its_cpus_and_asks_for_its_priority(tmp_path, monkeypatch):
    monkeypatch.setattr(
        os,
        "sched_setscheduler",
        lambda _thread, policy, given: (tmp_path / "asked").write_text(f"{policy} {given.sched_priority}"),
    )
    folder = SimpleNamespace(host=Host(), path=str(tmp_path))
    argv = ["grep", "Cpus_allowed_list", "/proc/self/status"]
    with launch(folder, argv, cpus=[CPU], priority=80, output=subprocess.PIPE) as tool:
        assert tool.stdout.read().split()[1] == str(CPU).encode()
    assert (tmp_path / "asked").read_text() == f"{os.SCHED_FIFO} 80"
