#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: _compare
short_description: Internal, one step of an experiment
description:
  - It can change in any release.
author: quietcore.linux maintainers (!UNKNOWN)
options:
  step:
    description: The step.
    type: str
    choices: [check_candidates, join, schedule, enter, switch, note_failure, note_run, restore, conclude]
    required: true
"""

EXAMPLES = r"""
- name: Use the playbook, not this action
  ansible.builtin.import_playbook: quietcore.linux.compare
"""

RETURN = r"""
#
"""
