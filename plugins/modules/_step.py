#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: _step
short_description: Internal, one step of a role
description:
  - An action that runs one step for the roles of this collection. It can change in any release.
author: quietcore.linux maintainers (!UNKNOWN)
options:
  do:
    description: The step.
    type: str
    required: true
  concerns:
    description: The concerns that it covers; by default all that suit the machine.
    type: list
    elements: str
  machine:
    description: The kind of machine; by default the inventory's groups decide.
    type: str
  role:
    description: For the steps of a measurement's helper, which one it is.
    type: str
"""

EXAMPLES = r"""
- name: Use a role, not this action
  ansible.builtin.import_role:
    name: quietcore.linux.rt_host
"""

RETURN = r"""
more:
  description: The host needs further tasks, such as a reboot.
  type: bool
  returned: when that is so
"""
