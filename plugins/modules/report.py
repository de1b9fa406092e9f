#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: report
short_description: Show what the last action found and did
description:
  - Prints the changes, findings and next step of this host. It makes no connection.
author: quietcore.linux maintainers (!UNKNOWN)
options: {}
"""

EXAMPLES = r"""
- name: Show it
  quietcore.linux.report:
  register: shown
"""

RETURN = r"""
result:
  description: What the roles set the variable rt_result to.
  type: dict
  returned: unless tags have left out every role so far
"""
