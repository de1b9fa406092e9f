"""Reads and writes the files in which the engine keeps its state on a host."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from ..._errors import WRONG_SHAPE, RtError, own_fault
from ..._machine.folders import ORIGINALS, PLANS, RUN
from ..._machine.host import Host
from ..._settings.kinds import KINDS
from .concerns import CONCERNS

# Raise it with each new kind of setting, so that an older release says "newer" and not "damaged".
FORMAT_VERSION = 3
Types = Mapping[str, "type | tuple[type, ...]"]
_NEWER = "was written by a newer quietcore.linux. Upgrade the collection; nothing was changed."
_SETTING_TYPES = {"kind": str, "target": str, "why": str, "variable": str, "options": dict}
# Exists from before a host is drained until it is undrained, so that an interrupted rollout can be resumed.
IN_TURN = f"{ORIGINALS}/in-turn"
# The hosts whose turn comes before this one's. This host's own reboot removes the file.
AHEAD = f"{RUN}/hosts-ahead.json"
# The network plan to go back to, until the controller has confirmed that it still gets through.
UNDO = f"{ORIGINALS}/network.undo"
# The boot to return to, until the new one has been kept.
TRIAL = f"{ORIGINALS}/boot.trial"
# This boot has returned from a trial, and runs the old tuning.
FALLEN_BACK = f"{RUN}/fallen-back"
_SET_AT_BOOT = f"{RUN}/set-at-boot.json"
_REFUSALS = f"{RUN}/refusals.json"


@contextmanager
def reading(path: str, remedy: str) -> Iterator[None]:
    """Turn data of the wrong shape, read in this block, into an error that calls the file damaged."""
    try:
        yield
    except WRONG_SHAPE as error:
        raise RtError(f"{path} is damaged ({type(error).__name__}: {error}); nothing was changed. {remedy}") from error


def fingerprint(document: object) -> str:
    """Return the SHA-256 of a JSON document, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()


def _was_edited(host: Host, path: str) -> bool:
    """Return whether a stored document differs from what we wrote. One in format 1 has no checksum to tell by."""
    try:
        document = dict(json.loads(host.read(path) or "{}"))
    except (*WRONG_SHAPE, OSError, RtError):
        return False
    checksum = document.pop("checksum", None)
    return checksum not in (None, fingerprint(document))


def unexpected(host: Host, error: Exception) -> str:
    """Return the message for an unexpected error. It blames a stored file only if that file was edited."""
    stored = (f"{folder}/{concern}.json" for folder in (PLANS, ORIGINALS) for concern in CONCERNS)
    if edited := [path for path in (*stored, TRIAL) if _was_edited(host, path)]:
        return (
            f"cannot go on ({type(error).__name__}: {error}), and {', '.join(edited)} was edited or is damaged. "
            "Restore it from a backup."
        )
    return own_fault(error)


def _require_field_types(document: dict[str, Any], types: Types) -> None:
    for name, kind in types.items():
        if not isinstance(document[name], kind):
            raise TypeError(f"{name} has the wrong type")


def check_setting(path: str, entry: dict[str, Any]) -> None:
    """Raise an error if a stored setting is malformed, or comes from a newer release."""
    _require_field_types(entry, {**_SETTING_TYPES, "value": object})
    if entry["kind"] not in KINDS or entry.keys() - {*_SETTING_TYPES, "value", "keys"}:
        raise RtError(f"{path}, with its setting of the kind {entry['kind']!r:.40}, {_NEWER}")
    for key in entry.get("keys", {}).values():
        _require_field_types(key, {"original": object, "written": list})
        key["written"][-1]


def load_document(host: Host, path: str, remedy: str, types: Types) -> dict[str, Any] | None:
    """Return a stored JSON document, or None without the file. If it is damaged, the error ends with `remedy`."""
    text = host.read(path)
    if text is None:
        return None
    with reading(path, remedy):
        document = dict(json.loads(text))
        if document.pop("format_version") > FORMAT_VERSION:
            raise RtError(f"{path} {_NEWER}")
        document.pop("checksum", None)
        _require_field_types(document, types)
        for entry in document.get("settings", ()):
            check_setting(path, entry)
    return document


def save_document(host: Host, path: str, document: dict[str, Any], mode: int) -> None:
    """Write a JSON document atomically, with the format version and a checksum."""
    # As it will be read back, where every key is text.
    whole = json.loads(json.dumps({"format_version": FORMAT_VERSION, **document}))
    # Originals are added to, and never made anew, so an edit stays in them.
    checksum = "edited" if path.startswith(ORIGINALS) and _was_edited(host, path) else fingerprint(whole)
    host.replace(path, json.dumps({**whole, "checksum": checksum}, indent=1, sort_keys=True) + "\n", mode)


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
    host.replace(_SET_AT_BOOT, json.dumps(settings))
