# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
name: _hosts
short_description: Internal, the hosts of one play of a playbook
description:
  - Gives the hosts of C(rt_target), or else those of our groups, with no warning for a group that the inventory
    lacks. It can change in any release.
author: quietcore.linux maintainers (!UNKNOWN)
options:
  _terms:
    description: Which hosts. V(first) is for a playbook's first play, which chooses the hosts of the others.
    type: list
    elements: str
    choices: [first, all, guests, others]
    required: true
"""

EXAMPLES = r"""
- name: Use a playbook, not this lookup
  ansible.builtin.import_playbook: quietcore.linux.audit
"""

RETURN = r"""
_raw:
  description: The host pattern.
  type: list
  elements: str
"""

from ..plugin_utils._steps.bridge.hosts import HostsLookup


class LookupModule(HostsLookup):
    """Gives the host pattern of a play."""
