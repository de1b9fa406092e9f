# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Judge what a host is running."""

from __future__ import annotations

import sys
from typing import Any

from ..plugin_utils._steps.bridge.action import StepAction, packed_program

# Every host is sent the engine. Ansible imports this file before it forks a worker for each.
packed_program()


class ActionModule(StepAction):
    STEP = "assess"

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        """Run the step. The localhost of `-i localhost,` gets Ansible's own Python, as the implicit one does."""
        if task_vars and task_vars["inventory_hostname"] == "localhost" and self.is_local:
            task_vars = {"ansible_python_interpreter": sys.executable, **task_vars}
        return super().run(tmp, task_vars)
