"""Imports run one way."""

import ast

from lab.places import PROJECT

# Each may import only from those before it.
HOST = ["_errors", "_sizes", "_machine", "_domain", "_settings", "_measure", "_engine"]
LAYERS = [*HOST, "_options", "_secrets", "_program", "_plan", "_report", "_steps"]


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
