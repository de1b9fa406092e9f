# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Save a machine as one archive."""

from ..plugin_utils._steps.bridge.action import StepAction


class ActionModule(StepAction):
    STEP = "capture"
