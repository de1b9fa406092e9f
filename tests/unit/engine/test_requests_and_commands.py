"""The words that choose what the engine does: the steps of a request, and the commands of its units."""

import inspect
from importlib import import_module
from typing import get_args

import pytest
from ansible_collections.quietcore.linux.plugins.module_utils._engine import program, requests, writers
from ansible_collections.quietcore.linux.plugins.module_utils._engine.core.rows import Row, row_of
from ansible_collections.quietcore.linux.plugins.module_utils._engine.messages import RequestName
from ansible_collections.quietcore.linux.plugins.module_utils._settings.model import Finding, Setting


@pytest.mark.parametrize("name", ["trial", "turn", "guests"])
def test_an_unknown_step_is_an_error_and_changes_nothing(rt, machine, name):
    rt.tune()
    machine["var/lib/quietcore/in-turn"] = ""
    before = machine.snapshot()
    request = {"do": name, "step": "kep", "root": str(machine.root), "context": {}, "rebooted": False, "changing": []}
    assert f"the request {name} has no step 'kep'" in requests.answer(request, b"")["error"]
    assert machine.snapshot() == before


def test_each_request_either_reads_or_writes():
    assert sorted([*requests.READERS, *writers.WRITERS]) == sorted(get_args(RequestName))


@pytest.mark.parametrize("word", program.COMMANDS)
def test_each_command_names_a_function_that_takes_its_options(word):
    command = program.COMMANDS[word]
    function = getattr(import_module(f".{command.module}", program.__package__), command.function)
    subject = "folder" if word in ("measure", "tidy") else "host"
    parameters = inspect.signature(function).parameters.values()
    assert [one.name for one in parameters if one.default is one.empty] == [subject, *command.options]


def test_a_row_has_the_declared_fields_and_a_domains_own_name():
    row = row_of("domain", Setting("domain", "domain plc", None, "", ""), Finding("ok"))
    assert (set(row), row["name"]) == (set(Row.__annotations__), "plc")
