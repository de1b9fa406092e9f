"""Whose fault an error is said to be."""

import errno
import itertools
import json
import os
from pathlib import Path

import pytest
from ansible_collections.quietcore.linux.plugins.module_utils._engine import description
from ansible_collections.quietcore.linux.plugins.module_utils._engine.core import documents
from ansible_collections.quietcore.linux.plugins.module_utils._settings.kinds import KINDS
from ansible_collections.quietcore.linux.plugins.module_utils._settings.knobs.ksm import Ksm
from ansible_collections.quietcore.linux.plugins.plugin_utils._steps.plan import planning


def a_mistake(*_arguments, **_options):
    return next(iter(()))


@pytest.mark.parametrize(("owner", "name"), [(Ksm, "compare"), (description, "read_machine"), (planning, "make_plan")])
def test_a_mistake_of_ours_has_a_traceback_and_blames_no_file(rt, monkeypatch, owner, name):
    rt.tune()
    rt.expects_own_fault = True
    monkeypatch.setattr(owner, name, a_mistake)
    error = rt.step("audit").error
    assert "a fault of quietcore.linux" in error
    assert "in a_mistake" in error and "StopIteration" in error
    assert "backup" not in error


def test_a_stored_file_that_was_edited_is_named_without_a_traceback(rt, machine):
    rt.tune()
    path = "var/lib/quietcore/boot.json"
    document = json.loads(machine[path])
    document["settings"][0]["options"] = {}
    machine[path] = json.dumps(document)
    error = rt.step("revert", rt_revert_confirm=True).error
    assert f"/{path} was edited or is damaged" in error
    assert "Traceback" not in error and "memory.json" not in error


def test_a_new_kind_of_setting_comes_with_a_new_format():
    """Once a format is released, a further kind needs the next one."""
    assert (documents.FORMAT_VERSION, len(KINDS)) == (3, 48)


def test_a_plan_that_never_settles_fails_and_names_what_moves(rt, monkeypatch):
    make_plan, numbers = planning.make_plan, itertools.count(20)

    def restless(session, *arguments):
        session.options["rt_memory_stat_interval"] = next(numbers)
        return make_plan(session, *arguments)

    monkeypatch.setattr(planning, "make_plan", restless)
    error = rt.step("tune").error
    assert "not settled after 3 rounds" in error and "vm.stat_interval" in error


def test_a_full_disk_on_the_controller_is_named_by_its_folder(rt, monkeypatch):
    replace = Path.replace

    def full(path, target):
        if path.parent == rt.folder / "node1":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", full)
    assert f"the controller cannot write in {rt.folder / 'node1'}: No space left" in rt.step("plan").error
