"""The shape of the code. import-linter checks the direction of imports, by the contracts in pyproject.toml."""

import ast
from collections import Counter
from typing import get_args

from ansible_collections.quietcore.linux.plugins.module_utils._engine.core.concerns import CONCERNS as HOST_CONCERNS
from ansible_collections.quietcore.linux.plugins.module_utils._settings.kinds import KINDS, PERSISTENT_KINDS, kind_for
from ansible_collections.quietcore.linux.plugins.module_utils._settings.model import Context, Kind, KindName, Setting
from ansible_collections.quietcore.linux.plugins.plugin_utils._plan.build import CONCERNS
from lab.places import PROJECT


def test_no_two_classes_share_a_name():
    """Ansible dictates the names of its plugins' classes, so those folders are left out."""
    trees = [ast.parse(path.read_text()) for path in PROJECT.glob("plugins/*_utils/**/*.py")]
    names = Counter(node.name for tree in trees for node in ast.walk(tree) if isinstance(node, ast.ClassDef))
    assert names["Setting"] == 1
    assert [name for name, count in names.items() if count > 1] == []


def test_no_folder_has_more_than_28_python_files():
    sizes = Counter(path.parent for top in ("plugins", "tests", "tools") for path in (PROJECT / top).rglob("*.py"))
    assert len(sizes) > 20
    assert [folder for folder, size in sizes.items() if size > 28] == []


def test_the_controller_and_the_hosts_agree_on_concerns_and_kinds():
    assert ["metrics", *CONCERNS] == list(HOST_CONCERNS)
    assert {*KINDS, "host"} == set(get_args(KindName))
    for name in KINDS:
        assert isinstance(kind_for(Context(None), Setting(name, "", "", "", ""), None), Kind)


def test_no_kind_that_a_boot_or_an_event_sets_is_left_out_there():
    kinds = [kind_for(Context(None), Setting(name, "", "", "", ""), None) for name in PERSISTENT_KINDS]
    assert [kind.setting.kind for kind in kinds if kind.at_boot or kind.on_event] == []
