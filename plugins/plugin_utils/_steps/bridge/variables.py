"""Makes a Session from what Ansible gives an action or a lookup."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Collection, Mapping
from functools import cache
from typing import Any

from ansible import constants
from ansible.errors import AnsibleError
from ansible.playbook.block import Block
from ansible.playbook.play import Play
from ansible.playbook.task import Task
from ansible.utils.display import Display

from ....module_utils._errors import RtError
from ..._options import bounded
from ..session.scratch import Scratch
from ..session.session import Session
from ..table import STEPS, StepName
from . import vault

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def _decrypted(value: Any) -> Any:
    """Return a value with each inline !vault in it decrypted to a plain string."""
    if vault.is_ciphertext(value):
        return str(value)
    if isinstance(value, Mapping):
        return {key: _decrypted(item) for key, item in value.items()}
    return [_decrypted(item) for item in value] if isinstance(value, list) else value


def say(text: str) -> None:
    """Print a line at once, past the callback, which may hide tasks that are ok. Under a JSON callback, on stderr."""
    Display().display(_CONTROL_CHARACTERS.sub("?", text), stderr="json" in constants.DEFAULT_STDOUT_CALLBACK)


class Variables:
    """Reads and renders Ansible's variables for one task."""

    def __init__(self, variables: Mapping[str, Any], templar: Any) -> None:
        self._variables = variables
        self._templar = templar

    def rendered(self, label: str, raw: Any) -> Any:
        """Return a raw value with its templates rendered. Raise RtError, which names `label`, if they fail."""
        try:
            return _decrypted(bounded(label, self._templar.template(bounded(label, raw))))
        except AnsibleError as error:
            raise RtError(f"{label} cannot be worked out: {error}") from error

    def render(self, name: str) -> Any:
        return self.rendered(name, self._variables[name])

    def render_with(self, variables: Mapping[str, Any]) -> Callable[[str], Any]:
        """Return a function that renders one of these variables by its name, with templates that see only them."""
        return Variables(variables, self._templar.copy_with_new_env(available_variables=variables)).render

    def of_host(self, host: str, name: str) -> Any:
        """Return another host's variable, with its templates rendered, or None if it is unset."""
        bounded(f"{name} of {host}", self.raw_of_host(host, name))
        try:
            return self.rendered(f"{name} of {host}", self._variables["hostvars"][host].get(name))
        except AnsibleError as error:
            raise RtError(f"{name} of {host} cannot be worked out: {error}") from error

    def raw_of_host(self, host: str, name: str) -> Any:
        """Return another host's variable with its templates as written, or None if it is unset."""
        try:
            raw = self._variables["hostvars"].raw_get(host)
        except AnsibleError as error:
            raise RtError(f"the variables of {host} cannot be read: {error}") from error
        return raw.get(name) if isinstance(raw, Mapping) else None

    def find_file(self, name: str) -> str:
        """Return the path of a user's file on the controller, or else `name`. Ansible would search our playbooks."""
        folders = [os.getcwd(), self._variables.get("inventory_dir"), *self._variables.get("ansible_search_path", [])]
        places = [os.path.join(folder, below, name) for folder in filter(None, folders) for below in ("", "files")]
        return next(filter(os.path.isfile, places), name)


def is_selected(tags: Collection[str], variables: Mapping[str, Any]) -> bool:
    """Return whether a task with these tags would run under this run's --tags and --skip-tags."""
    run_tags = frozenset(variables.get("ansible_run_tags", ["all"]))
    skip_tags = frozenset(variables.get("ansible_skip_tags", ()))
    # All tags that the command line does not name count alike, so most runs ask only once.
    named = frozenset(tags) & (run_tags | skip_tags | {"always", "never"})
    return _would_run(named | {"any other"}, run_tags, skip_tags)


@cache
def _would_run(tags: frozenset[str], run_tags: frozenset[str], skip_tags: frozenset[str]) -> bool:
    """Ask Ansible whether a task with `tags` runs under these --tags and --skip-tags."""
    task = Task(block=Block(play=Play()))
    task.tags = list(tags)
    return bool(task.evaluate_tags(set(run_tags), set(skip_tags), {}))


def new_session(step: StepName, variables: Mapping[str, Any], templar: Any, **of_task: Any) -> Session:
    """Build the Session for a step from Ansible's variables and templar. `of_task` gives its other fields."""
    vault.require_recognition()
    reader = Variables(variables, templar)
    return Session(
        step=STEPS[step],
        variables=variables,
        render=reader.render,
        render_with=reader.render_with,
        variable_of=reader.of_host,
        raw_variable_of=reader.raw_of_host,
        secrets_in=lambda name: vault.Finder(variables, reader.rendered).secrets_in(name),
        find_file=reader.find_file,
        say=say,
        scratch=Scratch(constants.DEFAULT_LOCAL_TMP),
        **of_task,
    )
