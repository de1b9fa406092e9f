# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Internal, one step of rebooting hosts in turn."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar

from ..plugin_utils._steps.bridge.action import StepAction


class ActionModule(StepAction):
    ARGUMENTS: ClassVar[dict[str, dict[str, Any]]] = {"step": {"type": "str", "required": True}}

    @staticmethod
    def step_for(arguments: Mapping[str, Any]) -> str:
        return str(arguments["step"])
