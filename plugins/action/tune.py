# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Apply the settings that differ from the plan."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar

from ..plugin_utils._steps.bridge.action import ROLES_OPTION, StepAction
from ..plugin_utils._steps.table import StepName


class ActionModule(StepAction):
    ARGUMENTS: ClassVar[dict[str, dict[str, Any]]] = {
        **ROLES_OPTION,
        "machine": {"type": "str", "choices": ["host", "hypervisor", "guest"]},
        "stage": {"type": "str", "choices": ["settings", "domains"], "default": "settings"},
    }

    @classmethod
    def step_for(cls, arguments: Mapping[str, Any]) -> StepName:
        """Return the name of the step that the task's option `stage` asks for."""
        return "tune_domains" if arguments.get("stage") == "domains" else "tune"
