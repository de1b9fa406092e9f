# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
name: _present
short_description: Internal, a host pattern without the groups that an inventory lacks
description:
  - Spares users a warning for each kind of machine that they do not have. It can change in any release.
author: quietcore.linux maintainers (!UNKNOWN)
positional: groups
options:
  _input:
    description: Group names, each of which may start with an exclamation mark.
    type: list
    elements: str
    required: true
  groups:
    description: The inventory's groups.
    type: dict
    required: true
"""

EXAMPLES = r"""
---
pattern: "{{ ['rt_guests'] | quietcore.linux._present(groups) }}"
"""

RETURN = r"""
_value:
  description: The pattern.
  type: str
"""

from collections.abc import Mapping


def present(names: list[str], groups: Mapping[str, list[str]]) -> str:
    """Join group names into a host pattern, leaving out the groups that are absent or empty."""
    kept = [name for name in names if groups.get(name.lstrip("!"))]
    return ",".join(kept) if any(not name.startswith("!") for name in kept) else "!all"


class FilterModule:
    def filters(self) -> dict[str, object]:
        return {"_present": present}
