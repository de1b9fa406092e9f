# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
name: cpu_mask
short_description: Write CPUs as a hexadecimal mask
description:
  - Bit 0 stands for CPU 0.
author: quietcore.linux maintainers (!UNKNOWN)
positional: style
options:
  _input:
    description: A list of CPUs, or anything else that P(quietcore.linux.cpu_list#filter) reads.
    type: raw
    required: true
  style:
    description: V(hex) is one number, as DPDK and taskset take it. V(kernel) has the groups of 32 CPUs of /proc.
    type: str
    choices: [hex, kernel]
    default: hex
"""

EXAMPLES = r"""
---
for_dpdk: "{{ [2, 3, 4, 8] | quietcore.linux.cpu_mask }}"  # 0x11c
for_proc: "{{ [0, 1, 40] | quietcore.linux.cpu_mask(style='kernel') }}"  # 00000100,00000003
"""

RETURN = r"""
_value:
  description: The mask.
  type: str
"""


from ansible.errors import AnsibleFilterError

from ..module_utils._machine.cpus import to_mask
from ..plugin_utils._cpu_filters import cpus_for


def cpu_mask(value: object, style: str = "hex") -> str:
    cpus = cpus_for("cpu_mask", value)
    masks = {"hex": hex(sum(1 << cpu for cpu in cpus)), "kernel": to_mask(cpus)}
    if (mask := masks.get(str(style).strip().lower())) is None:
        raise AnsibleFilterError(f"cpu_mask: there is no style {style!r}. Choose from {', '.join(masks)}.")
    return mask


class FilterModule:
    def filters(self) -> dict[str, object]:
        return {"cpu_mask": cpu_mask}
