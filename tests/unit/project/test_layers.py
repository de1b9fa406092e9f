"""Imports run one way."""

import ast
from graphlib import TopologicalSorter
from typing import get_args

from ansible_collections.quietcore.linux.plugins.module_utils._engine.core import state
from ansible_collections.quietcore.linux.plugins.module_utils._settings.kinds import KINDS, OUTLAST_A_BOOT, kind_for
from ansible_collections.quietcore.linux.plugins.module_utils._settings.model import Context, Kind, KindName, Setting
from ansible_collections.quietcore.linux.plugins.plugin_utils._plan.build import CONCERNS
from lab.places import PROJECT

# Each may import only from those before it.
HOST = [
    "_errors",
    "_sizes",
    "_credentials",
    "_sealing",
    "_machine",
    "_domain",
    "_settings",
    "_measure",
    "_engine",
    "_start",
]
LAYERS = [
    *HOST,
    "_options",
    "_secrets",
    "_program",
    "_cpu_filters",
    "_plan",
    "_verify",
    "_report",
    "_capture",
    "_steps",
]


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            base = path.parents[node.level - 1] if node.level else PROJECT
            yield base.joinpath(*(node.module or "").split("."))
        elif isinstance(node, ast.Import):
            yield from (PROJECT.joinpath(*one.name.split(".")) for one in node.names)


def layer(path):
    parts = path.with_suffix("").relative_to(PROJECT).parts
    return LAYERS.index(parts[2]) if parts[0] == "plugins" and len(parts) > 2 else -1


def test_no_layer_imports_a_later_one():
    files = list(PROJECT.glob("plugins/*_utils/**/*.py"))
    assert len(files) > 100
    assert [(path.name, other) for path in files for other in imports(path) if layer(other) > layer(path)] == []


def test_host_code_does_not_import_ansible():
    files = PROJECT.glob("plugins/module_utils/**/*.py")
    assert [path for path in files for other in imports(path) if other.is_relative_to(PROJECT / "ansible")] == []


def test_the_planning_code_imports_one_way_and_in_no_circle():
    order = ["input", "model", "settings", "distributions", "resolve", "concerns", "build"]
    folder = PROJECT / "plugins/plugin_utils/_plan"
    graph = {
        path.with_suffix(""): [other for other in imports(path) if other.is_relative_to(folder)]
        for path in folder.rglob("[a-z]*.py")
    }
    for path, others in graph.items():
        ranks = [order.index(one.relative_to(folder).parts[0]) for one in (path, *others) if one != folder]
        assert ranks[0] == max(ranks), path
    TopologicalSorter(graph).prepare()


def test_the_controller_and_the_hosts_agree_on_concerns_and_kinds():
    assert ["metrics", *CONCERNS] == list(state.CONCERNS)
    assert {*KINDS, "host"} == set(get_args(KindName))
    for name in KINDS:
        assert isinstance(kind_for(Context(None), Setting(name, "", "", "", ""), None), Kind)


def test_no_kind_that_a_boot_or_an_event_sets_is_left_out_there():
    kinds = [kind_for(Context(None), Setting(name, "", "", "", ""), None) for name in OUTLAST_A_BOOT]
    assert [kind.setting.kind for kind in kinds if kind.at_boot or kind.on_event] == []
