"""Which hosts reboot together."""

from __future__ import annotations

import re

from ..._options import refuse


def batch_size(value: object, hosts: int) -> int:
    """Return how many of `hosts` reboot together, from rt_serial: a number or a percentage."""
    match = re.fullmatch(r"(\d{1,9}) *(%?)", str(value).strip(), re.ASCII)
    if not match or not int(match[1]) or (match[2] and int(match[1]) > 100):
        raise refuse("rt_serial", value, "give a number of hosts from 1 up, or a share such as 25%.")
    return max(hosts * int(match[1]) // 100, 1) if match[2] else int(match[1])


def plan_batches(resumed: list[str], due: list[str], size: int) -> list[list[str]]:
    """Split hosts into reboot batches of `size`: first the hosts of an interrupted rollout, then the others."""
    return [hosts[start : start + size] for hosts in (resumed, due) for start in range(0, len(hosts), size)]
