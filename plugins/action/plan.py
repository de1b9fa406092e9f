# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Work out what tuning would change."""

from __future__ import annotations

from typing import Any, ClassVar

from ..plugin_utils._plan.build import TUNING_ROLES
from ..plugin_utils._steps.bridge.action import StepAction


class ActionModule(StepAction):
    ARGUMENTS: ClassVar[dict[str, dict[str, Any]]] = {
        "roles": {"type": "list", "elements": "str", "choices": TUNING_ROLES}
    }

    STEP = "plan"
