# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Work out what tuning would change."""

from ..plugin_utils._steps.bridge.action import ROLES_OPTION, StepAction


class ActionModule(StepAction):
    ARGUMENTS = ROLES_OPTION

    STEP = "plan"
