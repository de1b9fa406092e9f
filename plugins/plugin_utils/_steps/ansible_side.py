"""Makes a Session from what Ansible gives an action or a lookup."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator, Mapping
from functools import cache
from typing import Any

from ansible import constants
from ansible.errors import AnsibleError
from ansible.playbook.block import Block
from ansible.playbook.play import Play
from ansible.playbook.task import Task
from ansible.utils.display import Display

from ...module_utils._errors import RtError
from .._options import bounded
from .scratch import Scratch
from .session import Session

# An inline !vault value before and from ansible-core 2.19, and since then the tag of a value in an encrypted file.
_VAULT_TYPES = ("AnsibleVaultEncryptedUnicode", "EncryptedString")
_VAULT_TAGS = {"VaultedValue", "SourceWasEncrypted"}
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def _plain(value: Any) -> Any:
    if type(value).__name__ in _VAULT_TYPES:
        return str(value)
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, list) else value


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, (Mapping, list)):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _texts(item)
    elif isinstance(value, str):
        yield str(value)


def say(text: str) -> None:
    """Print a line at once.

    Past the callback, which may hide tasks that are ok. One that prints JSON keeps standard output to itself.
    """
    Display().display(_CONTROL_CHARACTERS.sub("?", text), stderr="json" in constants.DEFAULT_STDOUT_CALLBACK)


class Variables:
    def __init__(self, variables: Mapping[str, Any], templar: Any) -> None:
        self._variables = variables
        self._templar = templar

    def _rendered(self, label: str, raw: Any) -> Any:
        try:
            return _plain(bounded(label, self._templar.template(bounded(label, raw))))
        except AnsibleError as error:
            raise RtError(f"{label} cannot be worked out: {error}") from error

    def render(self, name: str) -> Any:
        return self._rendered(name, self._variables[name])

    def of_host(self, host: str, name: str) -> Any:
        bounded(f"{name} of {host}", self.raw_of_host(host, name))
        try:
            return self._rendered(f"{name} of {host}", self._variables["hostvars"][host].get(name))
        except AnsibleError as error:
            raise RtError(f"{name} of {host} cannot be worked out: {error}") from error

    def raw_of_host(self, host: str, name: str) -> Any:
        raw = self._variables["hostvars"].raw_get(host)
        return raw.get(name) if isinstance(raw, Mapping) else None

    def secrets_in(self, name: str) -> list[str]:
        """The texts in a variable that come from a vault.

        Follows templates to the variables that they name. Those named vault_… count as encrypted.
        """
        found = list[str]()
        names = [name]
        for one in names:
            try:
                waiting = [bounded(one, self._variables[one])]
                found += _texts(self.render(one)) if one.startswith("vault") else ()
                for raw in waiting:
                    tags = {tag.__name__ for tag in getattr(raw, "_ansible_tags_mapping", ())}
                    if isinstance(raw, (Mapping, list)):
                        waiting += raw.values() if isinstance(raw, Mapping) else raw
                    elif type(raw).__name__ in _VAULT_TYPES or tags & _VAULT_TAGS:
                        found += _texts(self._rendered(one, raw))
                    elif isinstance(raw, str) and "{" in raw:
                        named = set(re.findall(r"\w+", raw)) - {*names, "hostvars", "vars", "groups", "ansible_facts"}
                        names += filter(self._variables.__contains__, named)
            except RtError:
                # What cannot be worked out cannot be printed either.
                continue
        return found

    def find_file(self, name: str) -> str:
        """Look for a user's file on the controller.

        Ansible's own search starts in the collection's playbooks, where the user's files are not.
        """
        folders = [os.getcwd(), self._variables.get("inventory_dir"), *self._variables.get("ansible_search_path", [])]
        places = [os.path.join(folder, below, name) for folder in filter(None, folders) for below in ("", "files")]
        return next(filter(os.path.isfile, places), name)


def is_selected(tags: Collection[str], variables: Mapping[str, Any]) -> bool:
    """Ansible's own answer to whether a task with these tags would run."""
    run_tags = frozenset(variables.get("ansible_run_tags", ["all"]))
    skip_tags = frozenset(variables.get("ansible_skip_tags", ()))
    # All tags that the command line does not name count alike, so most runs ask only once.
    named = frozenset(tags) & (run_tags | skip_tags | {"always", "never"})
    return _would_run(named | {"any other"}, run_tags, skip_tags)


@cache
def _would_run(tags: frozenset[str], run_tags: frozenset[str], skip_tags: frozenset[str]) -> bool:
    task = Task(block=Block(play=Play()))
    task.tags = list(tags)
    return bool(task.evaluate_tags(set(run_tags), set(skip_tags), {}))


def new_session(step: str, variables: Mapping[str, Any], templar: Any, **of_task: Any) -> Session:
    reader = Variables(variables, templar)
    return Session(
        step=step,
        variables=variables,
        render=reader.render,
        variable_of=reader.of_host,
        raw_variable_of=reader.raw_of_host,
        secrets_in=reader.secrets_in,
        find_file=reader.find_file,
        say=say,
        scratch=Scratch(constants.DEFAULT_LOCAL_TMP),
        **of_task,
    )
