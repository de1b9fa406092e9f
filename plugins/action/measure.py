# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Run one stage of a latency measurement."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar

from ..plugin_utils._steps.bridge.action import StepAction
from ..plugin_utils._steps.table import StepName

_STEPS: dict[str, StepName] = {
    "announce": "announce",
    "prepare": "prepare_measuring",
    "start_helper": "start_helper",
    "start": "start_measuring",
    "wait": "wait",
    "stop_helper": "stop_helper",
    "check_helper": "check_helper",
    "start_search": "start_search",
    "wait_search": "wait_search",
    "start_watch": "start_watch",
    "read_counts": "read_counts",
    "read_waits": "read_waits",
    "stop_watch": "stop_watch",
    "judge": "judge",
    "hold": "hold",
    "release": "release",
    "page": "page",
}


class ActionModule(StepAction):
    ARGUMENTS: ClassVar[dict[str, dict[str, Any]]] = {
        "stage": {"type": "str", "choices": list(_STEPS), "required": True},
        "helper": {"type": "str", "choices": ["peer", "hypervisor"]},
    }

    @classmethod
    def step_for(cls, arguments: Mapping[str, Any]) -> StepName:
        """Return the name of the step that the task's option `stage` asks for."""
        return _STEPS[arguments["stage"]]
