#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: _rollout
short_description: Internal, one step of rebooting hosts in turn
description:
  - It can change in any release.
author: quietcore.linux maintainers (!UNKNOWN)
options:
  step:
    description: The step.
    type: str
    choices: [pending, queue, line_up, take_turn, before_reboot, after_reboot, restart_kubelet, end_turn, abort_turn]
    required: true
"""

EXAMPLES = r"""
- name: Use a role, not this action
  ansible.builtin.import_role:
    name: quietcore.linux.rt_reboot
"""

RETURN = r"""
#
"""
