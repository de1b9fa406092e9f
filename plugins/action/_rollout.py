# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Internal, one step of rebooting hosts in turn."""

from __future__ import annotations

from typing import Any, ClassVar

from ..plugin_utils._steps.bridge.action import StepAction

_STEPS = [
    "pending", "queue", "line_up", "take_turn", "before_reboot", "after_reboot", "restart_kubelet", "end_turn",
    "abort_turn",
]  # fmt: skip


class ActionModule(StepAction):
    ARGUMENTS: ClassVar[dict[str, dict[str, Any]]] = {"step": {"type": "str", "choices": _STEPS, "required": True}}
