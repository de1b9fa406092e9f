"""Each use of Ansible's private names in _steps/bridge/, against the installed ansible-core."""

import inspect
import re

import pytest
from ansible.inventory.manager import InventoryManager
from ansible.parsing.dataloader import DataLoader
from ansible.parsing.mod_args import ModuleArgsParser
from ansible.playbook.play import Play
from ansible.playbook.play_context import PlayContext
from ansible.playbook.task_include import TaskInclude
from ansible.plugins.action import ActionBase
from ansible.plugins.connection import ssh
from ansible.plugins.connection.local import Connection
from ansible.template import Templar
from ansible.utils.display import Display
from ansible.vars.hostvars import HostVars
from ansible.vars.manager import VariableManager
from ansible_collections.quietcore.linux.plugins.action.tune import ActionModule
from ansible_collections.quietcore.linux.plugins.lookup._run import LookupModule
from ansible_collections.quietcore.linux.plugins.module_utils._errors import RtError
from ansible_collections.quietcore.linux.plugins.plugin_utils._steps.bridge.variables import Variables, is_selected
from lab.places import PROJECT


@pytest.fixture
def action(tmp_path, monkeypatch):
    """Our action, on the real task of a role that has a default and a variable."""
    # Unit tests have no collection loader, which Ansible needs to look a module up.
    monkeypatch.setattr(ModuleArgsParser, "parse", lambda *_a, **_k: ("ping", {}, None))
    for folder, text in {"defaults": "a_default: 1", "vars": "a_var: 1", "tasks": "- ping:"}.items():
        (tmp_path / "theirs" / folder).mkdir(parents=True)
        (tmp_path / "theirs" / folder / "main.yml").write_text(text)
    loader = DataLoader()
    manager = VariableManager(loader, InventoryManager(loader, "node1,"))
    play = Play.load({"hosts": "all", "tags": ["of_play"], "roles": [str(tmp_path / "theirs")]}, manager, loader)
    (task,) = (task for block in play._compile_roles() for task in block.block if task.action == "ping")
    context = PlayContext()
    return ActionModule(task, Connection(context), context, loader, None, None)


def test_a_task_inherits_the_tags_of_its_play(action):
    assert action._inherited_tags() == {"of_play"}


def test_an_include_says_that_it_is_not_static():
    assert TaskInclude().statically_loaded is False


def test_the_variables_of_other_roles_are_found(action):
    assert action._variables_of_roles() == {"a_default", "a_var"}


def test_a_task_file_is_parsed_as_ansible_would(action, tmp_path):
    (tmp_path / "good.yml").write_text("- ping:")
    (tmp_path / "bad.yml").write_text("- block: 1")
    action._load_tasks(str(tmp_path / "good.yml"))
    with pytest.raises(RtError):
        action._load_tasks(str(tmp_path / "bad.yml"))


def test_a_scripts_output_is_kept_out_of_a_verbose_log(action, monkeypatch):
    monkeypatch.setattr(Display(), "verbosity", 3)
    monkeypatch.setattr(action, "_low_level_execute_command", lambda *_a, **_k: None)
    with action._output_unlogged():
        assert action._connection._play_context.no_log
    assert not action._connection._play_context.no_log
    assert "self._play_context.no_log" in inspect.getsource(ssh)


def test_the_requests_key_reaches_the_modules_environment(action):
    action._templar = Templar(loader=action._loader)
    with action._in_environment("KEY", "value"):
        assert "KEY=value" in action._compute_environment_string()


@pytest.mark.parametrize(
    ("method", "parameters"),
    [("_low_level_execute_command", {"executable", "encoding_errors"}), ("_execute_module", {"task_vars"})],
)
def test_the_methods_that_reach_a_host_take_our_arguments(method, parameters):
    assert parameters <= set(inspect.signature(getattr(ActionBase, method)).parameters)


def test_an_action_can_do_without_a_connection():
    assert ActionBase._requires_connection is True


def test_plugins_keep_their_templar():
    templar = Templar(loader=DataLoader())
    assert LookupModule(templar=templar)._templar is templar
    assert "self._templar = " in inspect.getsource(ActionBase.__init__)


def test_another_hosts_variable_is_read_unrendered():
    loader = DataLoader()
    inventory = InventoryManager(loader, "node1,")
    inventory.get_host("node1").set_variable("a", "{{ b }}")
    hostvars = HostVars(inventory, VariableManager(loader, inventory), loader)
    assert Variables({"hostvars": hostvars}, None).raw_of_host("node1", "a") == "{{ b }}"


def test_tags_are_judged_by_ansible():
    assert [is_selected([tag], {"ansible_run_tags": ["a"]}) for tag in ("a", "b", "always")] == [True, False, True]


def test_no_other_folder_uses_ansibles_internals():
    internals = re.compile(r"(?:from|import) ansible\.(?:playbook|parsing|vars|_)|\._(?:task|templar|play_context)\b")
    users = {path.parent.name for path in PROJECT.glob("plugins/**/*.py") if internals.search(path.read_text())}
    assert users == {"bridge"}
