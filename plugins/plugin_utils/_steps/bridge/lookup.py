"""Runs a step as a lookup, which Ansible works out even where it cannot load the host's connection."""

from __future__ import annotations

from typing import Any

from ansible.errors import AnsibleLookupError
from ansible.plugins.lookup import LookupBase

from ..dispatch import run_step
from ..table import STEPS
from .variables import new_session


class StepLookup(LookupBase):  # type: ignore[misc]
    def run(self, terms: list[Any], variables: Any = None, **_options: Any) -> list[Any]:
        """Run the step that the first term names. Return its failure's message, its summary or its rt_result."""
        if terms[0] not in STEPS:
            raise AnsibleLookupError(f"quietcore.linux has no step {terms[0]!r}.")
        check_mode = bool(variables["ansible_check_mode"])
        session = new_session(terms[0], variables, self._templar, arguments={}, check_mode=check_mode)
        result = run_step(session)
        if result.get("failed") and session.step.raises_in_lookup:
            raise AnsibleLookupError(result["msg"])
        return [result[key] for key in ("msg", "summary", "rt_result") if key in result]
