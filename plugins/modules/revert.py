#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: revert
short_description: Put back what was found before tuning
description:
  - Needs the variable rt_revert_confirm, except in check mode. It never reboots.
  - It reads the rt_ variables of the host. Follow it with M(quietcore.linux.report) to see what it found.
author: quietcore.linux maintainers (!UNKNOWN)
options: {}
"""

EXAMPLES = r"""
- name: Take the tuning off
  quietcore.linux.revert:
  vars:
    rt_revert_confirm: true
"""

RETURN = r"""
reboot:
  description: The host needs a reboot, and the variables allow it. The role rt_reboot reboots it.
  type: bool
  returned: when true
"""
