#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: audit
short_description: Fail if a host differs from its plan
description:
  - Compares every setting with the plan, and writes audit.json on the controller. It writes nothing on the host.
  - It reads the rt_ variables of the host. Follow it with M(quietcore.linux.report) to see what it found.
author: quietcore.linux maintainers (!UNKNOWN)
options:
  roles:
    description: The roles whose settings to cover. By default, all that suit the machine.
    type: list
    elements: str
    choices:
      [rt_kernel, rt_boot, rt_power, rt_scheduler, rt_network, rt_irq, rt_memory, rt_clock, rt_workload, rt_kubelet,
       rt_domain]
"""

EXAMPLES = r"""
- name: Stop here unless the tuning is live
  quietcore.linux.audit:
"""

RETURN = r"""
#
"""
