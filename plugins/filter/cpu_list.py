# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
name: cpu_list
short_description: Turn a CPU list, in any usual form, into sorted integers
description:
  - Reads numbers, ranges (V(2-5)), strides (V(8-15:2/4)), exclusions (V(^4) or V(!4)), V(N), V(all) and V(none).
  - Commas, semicolons and spaces separate them. CPUs are numbered from 0 to 8191.
author: quietcore.linux maintainers (!UNKNOWN)
positional: last
options:
  _input:
    description: A string, an integer, or a list of those.
    type: raw
    required: true
  last:
    description: The machine's last CPU, which V(N) and V(all) need.
    type: int
"""

EXAMPLES = r"""
---
isolated: "{{ '2-N, ^4' | quietcore.linux.cpu_list(5) }}"  # [2, 3, 5]
"""

RETURN = r"""
_value:
  description: The CPUs, each once, in ascending order.
  type: list
  elements: int
"""


from ..plugin_utils._cpu_filters import cpus_for


def cpu_list(value: object, last: int | str | None = None) -> list[int]:
    """Parse a CPU list into sorted integers. `last` is the CPU that N stands for."""
    return cpus_for("cpu_list", value, last)


class FilterModule:
    def filters(self) -> dict[str, object]:
        return {"cpu_list": cpu_list}
