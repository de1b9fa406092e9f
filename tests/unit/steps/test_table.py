"""The table of steps agrees with its type, and with the tasks that name steps."""

import re
from typing import get_args

import pytest
from ansible.errors import AnsibleLookupError
from ansible_collections.quietcore.linux.plugins.action import _compare, _rollout, _verdict
from ansible_collections.quietcore.linux.plugins.lookup._run import LookupModule
from ansible_collections.quietcore.linux.plugins.plugin_utils._steps.table import STEPS, StepName
from lab.places import PROJECT


def named_in_tasks(pattern):
    files = [*PROJECT.glob("roles/**/tasks/*.yml"), *PROJECT.glob("playbooks/**/*.yml")]
    return {name for path in files for name in re.findall(pattern, path.read_text())}


def test_each_name_has_a_row():
    assert set(get_args(StepName)) == set(STEPS)


def test_the_tasks_name_only_steps_that_exist():
    choices = {
        name for action in (_compare, _rollout, _verdict) for name in action.ActionModule.ARGUMENTS["step"]["choices"]
    }
    assert {"take_turn"} < named_in_tasks(r" step: (\w+)") <= choices <= set(STEPS)
    assert {"begin"} < named_in_tasks(r"\._run', '(\w+)'") <= set(STEPS)


def test_the_lookup_refuses_an_unknown_step():
    with pytest.raises(AnsibleLookupError, match="has no step 'sumary'"):
        LookupModule().run(["sumary"], {})
