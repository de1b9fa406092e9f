"""Reads and writes the JSON files that the engine stores, each with a format version and a checksum."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from ..._errors import WRONG_SHAPE, RtError, own_fault
from ..._machine.folders import ORIGINALS, PLANS
from ..._machine.host import Host
from ..._settings.kinds import KINDS
from .concerns import CONCERNS
from .markers import TRIAL

# Raise it with each new kind of setting, so that an older release says "newer" and not "damaged".
FORMAT_VERSION = 2
Types = Mapping[str, "type | tuple[type, ...]"]
_NEWER = "was written by a newer quietcore.linux. Upgrade the collection; nothing was changed."
_SETTING_TYPES = {"kind": str, "target": str, "why": str, "variable": str, "options": dict}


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


def require_types(document: dict[str, Any], types: Types) -> None:
    """Raise an error unless the document has each field of `types`, with that type."""
    for name, kind in types.items():
        if not isinstance(document[name], kind):
            raise TypeError(f"{name} has the wrong type")


def check_setting(path: str, entry: dict[str, Any]) -> None:
    """Raise an error if a stored setting is malformed, or comes from a newer release."""
    require_types(entry, {**_SETTING_TYPES, "value": object})
    if entry["kind"] not in KINDS or entry.keys() - {*_SETTING_TYPES, "value", "keys"}:
        raise RtError(f"{path}, with its setting of the kind {entry['kind']!r:.40}, {_NEWER}")
    for key in entry.get("keys", {}).values():
        require_types(key, {"original": object, "written": list})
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
        require_types(document, types)
        for entry in document["settings"] if "settings" in types else ():
            check_setting(path, entry)
    return document


def save_document(host: Host, path: str, document: dict[str, Any], mode: int) -> None:
    """Write a JSON document atomically, with the format version and a checksum."""
    # As it will be read back, where every key is text.
    whole = json.loads(json.dumps({"format_version": FORMAT_VERSION, **document}))
    # Originals are added to, and never made anew, so an edit stays in them.
    checksum = "edited" if path.startswith(ORIGINALS) and _was_edited(host, path) else fingerprint(whole)
    host.replace(path, json.dumps({**whole, "checksum": checksum}, indent=1, sort_keys=True) + "\n", mode)
