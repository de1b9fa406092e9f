#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: _verdict
short_description: Internal, the last tasks of a playbook
description:
  - Publishes the metrics, gives rt_result, and fails a host that has failed. It can change in any release.
author: quietcore.linux maintainers (!UNKNOWN)
options:
  step:
    description: V(publish) writes the metrics, before the summary. V(verdict) does the rest, after it.
    type: str
    choices: [publish, verdict]
    default: verdict
"""

EXAMPLES = r"""
- name: Use a playbook, not this action
  ansible.builtin.import_playbook: quietcore.linux.audit
"""

RETURN = r"""
#
"""
