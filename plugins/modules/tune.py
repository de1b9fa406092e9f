#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: tune
short_description: Apply the settings that differ from the plan
description:
  - Reads the machine, plans, and applies what differs. With nothing to change, that is one module run.
  - It never reboots. Check mode plans, and diff mode shows each change.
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
  machine:
    description: The kind of machine. By default, the inventory's groups decide.
    type: str
    choices: [host, hypervisor, guest]
  stage:
    description: V(settings) only checks the domains. V(domains) follows it, and any reboot, to create and tune them.
    type: str
    choices: [settings, domains]
    default: settings
"""

EXAMPLES = r"""
- name: Apply the settings of two roles in one task
  quietcore.linux.tune:
    roles: [rt_irq, rt_scheduler]
"""

RETURN = r"""
reboot:
  description: The host needs a reboot, and the variables allow it. The role rt_reboot reboots it.
  type: bool
  returned: when true
domains:
  description: The stage V(domains) has work to do.
  type: bool
  returned: when true
"""
