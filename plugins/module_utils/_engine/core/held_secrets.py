"""The vault's values that this boot has run with, so that they stay masked after they have left the inventory."""

from __future__ import annotations

import json
from collections.abc import Iterable
from contextlib import suppress

from ..._machine.folders import RUN
from ..._machine.host import Host
from .documents import reading
from .plans import Plan, secrets_in

# The kernel forgets its arguments and its knobs at the same reboot that removes this file.
_HELD = f"{RUN}/secrets.json"


def held_secrets(host: Host) -> list[str]:
    """Return the vault's values that the host's plans have had since it booted. Only root is told."""
    with suppress(PermissionError), reading(_HELD, "Delete it."):
        return list(map(str, json.loads(host.read(_HELD) or "[]")))
    return []


def hold_secrets(host: Host, plans: Iterable[Plan | None]) -> None:
    """Add the vault's values in these plans to the ones that the host remembers until its next boot."""
    known = set(held_secrets(host))
    if new := {secret for plan in plans for secret in secrets_in(plan)} - known:
        host.replace(_HELD, json.dumps(sorted(known | new)), 0o600)
