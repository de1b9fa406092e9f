"""The engine killed, starved of disk, given damaged state, or run twice at once."""

import errno
import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest
from ansible_collections.quietcore.linux.plugins.module_utils._machine import locking
from ansible_collections.quietcore.linux.plugins.module_utils._machine.fixture import FixtureHost
from ansible_collections.quietcore.linux.plugins.module_utils._machine.host import Host

VOLATILE = "proc/sys/kernel/random"
small = pytest.mark.parametrize("machine", [{"cpus": 2, "irqs": {61: "lan7"}}], indirect=True)
SHARDS = 4


class Killed(BaseException):
    """Nothing in the engine catches this."""


def fail_at(monkeypatch, number, error):
    """Every rename, unlink, knob write and command that changes something counts as one write."""
    writes, hit = count(), []

    def guard(real, counts=lambda *_arguments: True):
        def guarded(*arguments, **options):
            # The stand-ins' own state is no write of ours.
            ours = not any(folder in str(arguments) for folder in ("/reports", "/stubs/state")) and counts(*arguments)
            # A process that was killed writes nothing more, not even in its clean-up.
            if ours and (next(writes) == number or (hit and isinstance(error, Killed))):
                hit.append(arguments)
                raise error
            return real(*arguments, **options)

        return guarded

    monkeypatch.setattr(os, "replace", guard(os.replace))
    monkeypatch.setattr(Host, "remove", guard(Host.remove))
    monkeypatch.setattr(Host, "set_value", guard(Host.set_value, lambda *_arguments: isinstance(error, Killed)))
    monkeypatch.setattr(
        Host,
        "run",
        guard(
            Host.run,
            lambda _host, *argv: not {"show", "--show", *(() if isinstance(error, Killed) else ["chrt"])} & set(argv),
        ),
    )
    return hit


def each_interruption(rt, machine, monkeypatch, do, error, shard):
    """Yields after each write in turn has failed, with the machine otherwise as it was at the start."""
    saved = machine.root.with_name("saved")
    shutil.copytree(machine.root, saved, symlinks=True)
    variables = {**rt.variables, "rt_revert_confirm": True}
    for number in count(shard, SHARDS):
        rt.variables = dict(variables)
        with monkeypatch.context() as patch:
            hit = fail_at(patch, number, error)
            try:
                ran = rt.step(do)
                assert not hit or "No space left" in ran.error
            except Killed:
                pass
        if not hit:
            assert number > 30
            return
        yield number
        shutil.rmtree(machine.root)
        shutil.copytree(saved, machine.root, symlinks=True)


@small
@pytest.mark.parametrize("shard", range(SHARDS))
@pytest.mark.parametrize(
    "error", [Killed(), OSError(errno.ENOSPC, "No space left on device")], ids=["killed", "disk full"]
)
def test_a_tune_that_fails_at_any_write_is_finished_by_the_next_and_loses_no_original(
    rt, machine, monkeypatch, error, shard
):
    rt.variables["rt_isolated_cpus"] = 1
    before = machine.snapshot(VOLATILE)
    for number in each_interruption(rt, machine, monkeypatch, "tune", error, shard):
        rt.tune()
        assert not rt.tune().changed, number
        rt.revert()
        assert machine.snapshot(VOLATILE) == before, number


@small
@pytest.mark.parametrize("shard", range(SHARDS))
def test_a_revert_that_is_killed_at_any_write_is_finished_by_the_next(rt, machine, monkeypatch, shard):
    before = machine.snapshot(VOLATILE)
    rt.tune(rt_isolated_cpus=1)
    for number in each_interruption(rt, machine, monkeypatch, "revert", Killed(), shard):
        rt.revert()
        assert machine.snapshot(VOLATILE) == before, number


@pytest.mark.parametrize("path", ["etc/quietcore/memory.json", "var/lib/quietcore/memory.json"])
@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text[:100], "is damaged"),
        (lambda _text: "", "is damaged"),
        (lambda _text: '{"format_version": 1, "settings": [7]}', "is damaged"),
        (lambda text: json.dumps({**json.loads(text), "format_version": 99}), "newer quietcore.linux"),
    ],
)
def test_damaged_or_newer_state_is_refused_without_a_write(rt, machine, path, damage, cause):
    rt.tune()
    machine.write(path, damage(machine[path]))
    before = machine.snapshot()
    for message in (rt.refusal(rt_isolated_cpus=7), rt.step("revert", rt_revert_confirm=True).error):
        assert f"/{path}" in message
        assert cause in message
    assert machine.snapshot() == before


def test_two_runs_at_once_both_finish_and_lose_no_original(rt, machine):
    before = machine.snapshot(VOLATILE)
    with ThreadPoolExecutor() as pool:
        runs = [
            pool.submit(rt.step, "tune", inventory_hostname=f"n{number}", rt_memory_stat_interval=number)
            for number in (7, 8)
        ]
    assert [run.result().error for run in runs] == ["", ""]
    rt.revert()
    assert machine.snapshot(VOLATILE) == before


def test_a_run_that_cannot_get_the_lock_says_so(rt, machine, monkeypatch):
    monkeypatch.setattr(locking, "LOCK_SECONDS", 0)
    with locking.lock(FixtureHost(str(machine.root))):
        assert "another run" in rt.refusal()
