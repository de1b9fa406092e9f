"""A planner reads as a list of decisions, and each concern's file is found by the hosts' table."""

import ast
from collections import Counter

import pytest
from ansible_collections.quietcore.linux.plugins.plugin_utils._plan.build import CONCERNS
from lab.places import PROJECT

FILES = sorted(PROJECT.glob("plugins/plugin_utils/_plan/concerns/[a-z]*.py"))


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_no_function_assigns_a_reason_or_a_variable_twice(path):
    functions = [node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.FunctionDef)]
    assert functions
    for function in functions:
        names = (node for node in ast.walk(function) if isinstance(node, ast.Name))
        assigned = Counter(name.id for name in names if isinstance(name.ctx, ast.Store))
        assert max(assigned["why"], assigned["variable"]) <= 1, function.name


def test_every_file_that_declares_a_concern_has_its_row_in_the_hosts_table():
    assert {path.stem for path in FILES if "\nCONCERN = " in path.read_text()} == set(CONCERNS)
