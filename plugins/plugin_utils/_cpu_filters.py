"""How the filters read a CPU list."""

from __future__ import annotations

import reprlib

from ansible.errors import AnsibleFilterError

from ..module_utils._errors import RtError
from ..module_utils._machine.cpus import parse_cpus


def cpus_for(filter_name: str, value: object, last: int | str | None = None) -> list[int]:
    """Parse a Jinja filter's CPU list into sorted numbers. A bad list raises an error that names the filter."""
    if isinstance(value, str) and value.strip().lower() == "none":
        return []
    try:
        return sorted(set(parse_cpus(value, None if last is None else int(last))))
    except (RtError, ValueError) as error:
        raise AnsibleFilterError(f"{filter_name}({reprlib.repr(value)}): {error}") from error
