# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Internal, one step of an experiment."""

from __future__ import annotations

from typing import Any, ClassVar

from ..plugin_utils._steps.bridge.action import StepAction

_STEPS = ["check_candidates", "join", "schedule", "enter", "switch", "note_failure", "note_run", "restore", "conclude"]


class ActionModule(StepAction):
    ARGUMENTS: ClassVar[dict[str, dict[str, Any]]] = {"step": {"type": "str", "choices": _STEPS, "required": True}}
