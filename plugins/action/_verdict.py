# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Internal, the last tasks of a playbook."""

from __future__ import annotations

from typing import Any, ClassVar

from ..plugin_utils._steps.bridge.action import StepAction


class ActionModule(StepAction):
    ARGUMENTS: ClassVar[dict[str, dict[str, Any]]] = {
        "step": {"type": "str", "choices": ["publish", "verdict"], "default": "verdict"}
    }
