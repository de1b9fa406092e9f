# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Joins the steps in plugin_utils/_steps to Ansible."""

from __future__ import annotations

import json
from inspect import signature
from typing import Any

from ansible.errors import AnsibleConnectionFailure, AnsibleError
from ansible.parsing.dataloader import DataLoader
from ansible.playbook.helpers import load_list_of_blocks
from ansible.plugins.action import ActionBase

from ..module_utils._errors import RtError
from ..plugin_utils._steps.ansible_side import new_session
from ..plugin_utils._steps.dispatch import run_step
from ..plugin_utils._steps.session import UnreachableError

# From ansible-core 2.19, a task file's templates have to be marked as such.
_AS_TASKS = (
    {"trusted_as_template": True} if "trusted_as_template" in signature(DataLoader.load_from_file).parameters else {}
)


class ActionModule(ActionBase):  # type: ignore[misc]
    _requires_connection = False

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        self._variables = task_vars or {}
        self._facts: dict[str, Any] = {}
        session = new_session(
            self._task.args,
            self._variables,
            self._templar,
            send=self._send,
            load_tasks=self._load_tasks,
            tags=set(self._task.tags),
            strategy=str(self._task.get_play().strategy),
            is_local=self._connection.transport == "local",
            check_mode=bool(self._task.check_mode),
            diff_mode=bool(self._task.diff),
        )
        result = run_step(session)
        # This carries the discovered interpreter, which spares later tasks the search.
        return {**result, "ansible_facts": self._facts} if self._facts else result

    def _load_tasks(self, path: str) -> None:
        """Parse a task file as include_tasks will, which is otherwise only when its turn has come."""
        try:
            tasks = self._loader.load_from_file(path, **_AS_TASKS) or []
            if not isinstance(tasks, list):
                raise RtError("it does not hold a list of tasks.")
            play, manager = self._task.get_play(), self._task.get_variable_manager()
            load_list_of_blocks(
                tasks, play, parent_block=self._task._parent, variable_manager=manager, loader=self._loader
            )
        except AnsibleError as error:
            raise RtError(str(error).partition("\n\n")[0]) from error

    def _send(self, request: dict[str, Any]) -> dict[str, Any]:
        try:
            result = self._execute_module(
                "quietcore.linux._engine", {"request": json.dumps(request)}, task_vars=self._variables
            )
        except AnsibleConnectionFailure as error:
            raise UnreachableError(str(error)) from error
        self._facts.update(result.get("ansible_facts", {}))
        if "reply" in result:
            return dict(json.loads(result["reply"]))
        said = " ".join(str(result.get(key) or "") for key in ("msg", "module_stderr", "module_stdout")).strip()
        if result.get("rc") == 127:
            raise RtError(
                "no Python was found. Install Python 3.9 or newer, or set ansible_python_interpreter. "
                "Without it, plan still gives the boot arguments, from a copy of /proc and /sys in rt_sysroot."
            )
        raise RtError(said[-3000:])
