# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
name: latency_result
short_description: Read the output of a latency tool
description:
  - Reads up to 32 MiB of text or JSON from a tool of C(rt_verify_tools), such as cyclictest, but not the round trip.
  - The output may stand under a prompt, among notes, or behind the prefixes of a journal or a console.
  - Of output made without C(-q), the last frame or the footer counts. A log of several runs is an error.
  - Output that holds no result, or whose result is cut off or damaged, is an error. A plain table that is cut exactly
    between two lines cannot be told from a whole one, so check the number of threads.
author: quietcore.linux maintainers (!UNKNOWN)
options:
  _input:
    description: The output.
    type: str
    required: true
  pattern:
    description: For any other tool, a regular expression whose first group is a maximum. The highest match counts.
    type: str
  json_key:
    description: For any other tool, the dotted path of the maximum in its JSON.
    type: str
  unit:
    description: The unit of that maximum, or V(ns) for text of C(cyclictest -N) that does not show its unit.
    type: str
    choices: [ns, us, ms]
    default: us
"""

EXAMPLES = r"""
---
worst: "{{ (measured.stdout | quietcore.linux.latency_result).max_us }}"
"""

RETURN = r"""
_value:
  description: >-
    C(tool), C(max_us) and C(threads), each of which has C(cpu), C(min_us), C(avg_us), C(max_us) and C(samples).
    A figure that the tool does not give is null.
  type: dict
"""

import json
from collections.abc import Mapping
from typing import Any

from ansible.errors import AnsibleFilterError

from ..module_utils._errors import RtError
from ..module_utils._measure.tools import custom, parsing
from ..module_utils._measure.tools.result import UNITS, Evidence, evidence_of, from_nanoseconds
from ..module_utils._measure.tools.table import TOOLS
from ..module_utils._sizes import require_bounded


def _parse_output(text: str, pattern: str | None, json_key: str | None, unit: str) -> Evidence:
    """Parse a latency tool's output, by the user's pattern or JSON key if given, and apply `unit`."""
    if unit not in UNITS:
        raise RtError(f"unit={unit!r}: choose from {', '.join(UNITS)}.")
    if pattern or json_key:
        return parsing.parse(custom.NAME, text, pattern=pattern, json_key=json_key, unit=unit)
    result = parsing.parse(None, text)
    if unit == "us":
        return result
    tool = TOOLS[result["tool"]]
    if unit == "ns" and tool.may_hide_unit and f'"{tool.json_key}"' not in text:
        if result["unit"] == "ns":
            return result
        return evidence_of(result["tool"], from_nanoseconds(result["threads"]))
    raise RtError(f"unit={unit!r}: this output of {result['tool']} has a unit of its own. Leave unit out.")


def latency_result(
    output: object, pattern: str | None = None, json_key: str | None = None, unit: str = "us"
) -> dict[str, Any]:
    """Parse a latency tool's output, and return the tool's name, the maximum and each thread's figures."""
    try:
        if not isinstance(output, str):
            require_bounded(output)
        # Older versions of Ansible turn a template's JSON text into a map by themselves.
        text = json.dumps(output) if isinstance(output, Mapping) else str(output)
        result = _parse_output(text, pattern, json_key, str(unit).strip().lower())
    except RtError as error:
        raise AnsibleFilterError(f"latency_result: {error}") from error
    return {
        "tool": result["tool"],
        "max_us": result["max_us"],
        "threads": [{key: value for key, value in one.items() if key != "histogram"} for one in result["threads"]],
    }


class FilterModule:
    def filters(self) -> dict[str, object]:
        return {"latency_result": latency_result}
