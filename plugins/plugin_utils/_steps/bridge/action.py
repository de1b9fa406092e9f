"""The base class of the collection's actions, which runs a step for Ansible."""

from __future__ import annotations

import base64
import secrets
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from inspect import signature
from typing import Any, ClassVar, cast

from ansible.errors import AnsibleConnectionFailure, AnsibleError
from ansible.parsing.dataloader import DataLoader
from ansible.playbook.helpers import load_list_of_blocks
from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from ....module_utils._engine.messages import Reply, Request
from ....module_utils._errors import RtError
from ....module_utils._machine.folders import SPARE_ENGINE
from ....module_utils._sealing import seal, unseal
from ..._options import ROLES
from ..._plan.build import TUNING_ROLES
from ..._program import DIGEST, INSTALLED, PROGRAM
from ..dispatch import run_step
from ..session.session import UnreachableError
from ..table import StepName
from .variables import is_selected, new_session

# From ansible-core 2.19, a task file's templates have to be marked as such.
_AS_TASKS = (
    {"trusted_as_template": True} if "trusted_as_template" in signature(DataLoader.load_from_file).parameters else {}
)
# From -vvv on, the ssh connection prints all that a command has printed.
_SHOWS_OUTPUT = 3
ROLES_OPTION = {"roles": {"type": "list", "elements": "str", "choices": TUNING_ROLES}}


@cache
def packed_program() -> str:
    """Return the engine as the module _engine takes it: compressed, and in Base64."""
    return base64.b64encode(zlib.compress(PROGRAM, 1)).decode()


class StepAction(ActionBase):  # type: ignore[misc]
    """An action plugin that runs one step of table.py, and sends its requests to the host."""

    _requires_connection = False
    # The task's options, as an argument spec. plugins/modules/ documents them.
    ARGUMENTS: ClassVar[dict[str, dict[str, Any]]] = {}
    STEP: ClassVar[StepName]

    @classmethod
    def step_for(cls, arguments: Mapping[str, Any]) -> StepName:
        """Return the name of the step to run: the task's option `step` where it has that, and otherwise STEP."""
        return arguments.get("step") or cls.STEP

    @property
    def is_local(self) -> bool:
        return bool(self._connection.transport == "local")

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        _checked, arguments = self.validate_argument_spec(self.ARGUMENTS)
        self._variables = task_vars or {}
        self._facts: dict[str, Any] = {}
        inherited = self._inherited_tags()
        self._session = new_session(
            self.step_for(arguments),
            self._variables,
            self._templar,
            arguments=arguments,
            send=self._send,
            run_script=self._run_script,
            load_tasks=self._load_tasks,
            selected=lambda tag: is_selected({tag, *inherited}, self._variables),
            foreign_names=self._variables_of_roles(),
            strategy=str(self._task.get_play().strategy),
            is_local=self.is_local,
            check_mode=bool(self._task.check_mode),
            diff_mode=bool(self._task.diff),
        )
        result = run_step(self._session)
        # This carries the discovered interpreter, which spares later tasks the search.
        return {**result, "ansible_facts": self._facts} if self._facts else result

    def _inherited_tags(self) -> set[str]:
        """Return the tags that this task inherits from the blocks, roles and play around it.

        Ansible does not hand on an include_role's own tags. Here they count, or --tags would pick the include and the
        role would do nothing. Our roles' tags and `always` only let tags through, and do not count.
        """
        parent = self._task._parent
        tags = set(parent.tags)
        while parent is not None:
            if not getattr(parent, "statically_loaded", True):
                tags |= set(parent.tags) - {"always", *ROLES}
            parent = parent._parent
        return tags

    def _variables_of_roles(self) -> set[str]:
        """Return the variable names in the defaults and vars of the play's roles. Our roles declare none."""
        roles = [*self._task.get_play().get_roles(), *(self._task.get_dep_chain() or ())]
        return {name for role in roles for name in (*role.get_default_vars(), *role._role_vars)}

    def _load_tasks(self, path: str) -> None:
        """Parse a task file now, as include_tasks will later, and raise RtError if Ansible cannot use it."""
        try:
            tasks = self._loader.load_from_file(path, **_AS_TASKS) or []
            if not isinstance(tasks, list):
                raise RtError("it does not hold a list of tasks.")
            play, parent, manager = self._task.get_play(), self._task._parent, self._task.get_variable_manager()
            load_list_of_blocks(tasks, play, parent_block=parent, variable_manager=manager, loader=self._loader)
        except AnsibleError as error:
            raise RtError(str(error).partition("\n\n")[0]) from error

    def _send(self, request: Request) -> Reply:
        """Send a request to the host's engine, and return the reply. A host that lacks the engine gets it too."""
        scratch = self._session.scratch
        host = str(self._task.delegate_to or self._session.host)
        lacked = scratch.lacks_engine[host]
        # A role such as rt_boot installs no engine, so asking first would always cost a second run.
        result = self._run_module(request, with_program=lacked or "runtime" not in request.get("concerns", ["runtime"]))
        if "reply" not in result:
            result = self._run_module(request, with_program=True)
        if lacked == result["is_installed"]:
            scratch.lacks_engine[host] = not lacked
        return cast("Reply", result["reply"])

    def _run_script(self, script: str) -> str:
        """Run a script with the host's /bin/sh, and return its output. Raise RtError if it fails."""
        try:
            with self._output_unlogged():
                done = self._low_level_execute_command(script, executable="/bin/sh", encoding_errors="replace")
        except AnsibleConnectionFailure as error:
            raise UnreachableError(str(error)) from error
        if done["rc"]:
            said = (done["stderr"] or done["stdout"]).strip()[-600:]
            raise RtError(f"the host's shell failed ({done['rc']}): {said}")
        return str(done["stdout"])

    @contextmanager
    def _output_unlogged(self) -> Iterator[None]:
        """Keep the connection from printing a script's output, which is not masked yet."""
        was_unlogged = self._play_context.no_log
        if Display().verbosity >= _SHOWS_OUTPUT:
            # no_log also hides why a connection fails, so that is found out first.
            self._low_level_execute_command("true", executable="/bin/sh")
            self._connection._play_context.no_log = True
        try:
            yield
        finally:
            self._connection._play_context.no_log = was_unlogged

    @contextmanager
    def _in_environment(self, name: str, value: str) -> Iterator[None]:
        """Add a variable to the task's environment on the host, until the block ends."""
        given = self._task.environment
        self._task.environment = [*(given if isinstance(given, list) else [given]), {name: value}]
        try:
            yield
        finally:
            self._task.environment = given

    def _run_module(self, request: Request, with_program: bool) -> dict[str, Any]:
        """Run the module _engine, and return its result with the reply decrypted.

        Without pipelining, Ansible writes the arguments to a temporary file. With -vvv, it prints the command and its
        output. So the request's key goes in the command and the reply's in the arguments, each apart from its text.
        """
        request_key, reply_key = secrets.token_hex(), secrets.token_hex()
        arguments = {
            "request": seal(request, request_key),
            "reply_key": reply_key,
            "digest": DIGEST,
            "installed": (request.get("root") or "") + INSTALLED,
            "spare": (request.get("root") or "") + SPARE_ENGINE,
        }
        if with_program:
            arguments["program"] = packed_program()
        try:
            with self._in_environment("QUIETCORE_REQUEST_KEY", request_key):
                result = self._execute_module("quietcore.linux._engine", arguments, task_vars=self._variables)
        except AnsibleConnectionFailure as error:
            raise UnreachableError(str(error)) from error
        self._facts.update(result.get("ansible_facts", {}))
        if "is_installed" in result:
            return {**result, "reply": unseal(result["reply"], reply_key)} if "reply" in result else dict(result)
        said = " ".join(str(result.get(key) or "") for key in ("msg", "module_stderr", "module_stdout")).strip()
        if result.get("rc") == 127:
            raise RtError(
                "no Python was found. Install Python 3.9 or newer, or set ansible_python_interpreter. "
                "Without it, run capture. Then assess and plan work on that, in rt_sysroot, "
                "and rt_export_dir gives files for its image."
            )
        raise RtError(said[-3000:])
