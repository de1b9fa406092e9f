# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
name: cpu_ranges
short_description: Write CPUs as a list of ranges
description:
  - The form that the kernel, systemd, taskset and libvirt take. No CPU gives empty text.
author: quietcore.linux maintainers (!UNKNOWN)
options:
  _input:
    description: A list of CPUs, or anything else that P(quietcore.linux.cpu_list#filter) reads.
    type: raw
    required: true
"""

EXAMPLES = r"""
---
cpus: "{{ [2, 3, 4, 8] | quietcore.linux.cpu_ranges }}"  # 2-4,8
"""

RETURN = r"""
_value:
  description: The ranges, in ascending order.
  type: str
"""


from ..module_utils._machine.cpus import format_cpus
from ..plugin_utils._cpu_filters import cpus_for


def cpu_ranges(value: object) -> str:
    """Format CPUs as ranges, such as 2-4,8."""
    return format_cpus(cpus_for("cpu_ranges", value))


class FilterModule:
    def filters(self) -> dict[str, object]:
        return {"cpu_ranges": cpu_ranges}
