"""What the engine notes under /run until the next reboot: refused writes, and what the boot-time run has set."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from ..._machine.folders import RUN
from ..._machine.host import Host
from .documents import reading

_SET_AT_BOOT = f"{RUN}/set-at-boot.json"
_REFUSALS = f"{RUN}/refusals.json"


def load_refusals(host: Host) -> dict[str, dict[str, list[str]]]:
    """Return the writes that the kernel has refused since it booted, so that a second run does not try them again."""
    with reading(_REFUSALS, "Delete it."):
        return {
            setting: {key: [value, str(reason)] for key, (value, reason) in keys.items()}
            for setting, keys in json.loads(host.read(_REFUSALS) or "{}").items()
        }


def save_refusals(host: Host, refusals: dict[str, dict[str, list[str]]]) -> None:
    """Store the writes that the kernel has refused in this boot, if they have changed."""
    if refusals != load_refusals(host):
        host.replace(_REFUSALS, json.dumps(refusals))


def load_set_at_boot(host: Host) -> dict[str, tuple[Any, frozenset[str]]]:
    """Return what the boot-time run has set: for each setting's id, its value and the keys that then held it."""
    with reading(_SET_AT_BOOT, "Delete it."):
        stored = json.loads(host.read(_SET_AT_BOOT) or "{}")
        return {setting: (value, frozenset(keys)) for setting, (value, keys) in stored.items()}


def save_set_at_boot(host: Host, settings: Mapping[str, tuple[Any, list[str]]]) -> None:
    """Store what the boot-time run has set: for each setting's id, its value and the keys that hold it."""
    host.replace(_SET_AT_BOOT, json.dumps(settings))
