"""What a capture says of itself: its host, its time, what it looked for, and its checksum."""

from __future__ import annotations

from typing import Any, TypedDict, cast

from ...module_utils._errors import RtError
from .records import Tree
from .shapes import is_time, json_in

# The archive's first entry. A capture by 2.0.0 has none.
MANIFEST = "/capture.json"
FORMAT_VERSION = 1


class Manifest(TypedDict):
    format_version: int
    # The host's name in the inventory.
    host: str
    time: str
    # The fields of a Tree.
    looked: list[list[str]]
    unreadable: dict[str, str]
    daemons: list[str]
    # Path → the digests of the secrets that were taken out of that file.
    sealed: dict[str, list[str]]
    # The SHA-256 of the fields above and of every other entry, so it also shows that the archive has its end.
    checksum: str


def manifest_of(tree: Tree, host: str, time: str, sealed: dict[str, list[str]]) -> Manifest:
    """Return the manifest for what the scripts have found. Packing fills in the checksum."""
    return Manifest(
        format_version=FORMAT_VERSION,
        host=host,
        time=time,
        looked=sorted(map(list, tree.looked)),
        unreadable=tree.unreadable,
        daemons=sorted(tree.daemons),
        sealed=sealed,
        checksum="",
    )


def _are_texts(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(one, str) for one in value)


def _wrong_field(found: dict[str, Any]) -> str:
    looked, unreadable, sealed = (found.get(name) for name in ("looked", "unreadable", "sealed"))
    is_right = {
        "format_version": found.get("format_version") == FORMAT_VERSION,
        "host": isinstance(found.get("host"), str),
        "time": isinstance(found.get("time"), str) and is_time(found["time"]),
        "looked": isinstance(looked, list) and all(_are_texts(one) and len(one) == 2 for one in looked),
        "unreadable": isinstance(unreadable, dict) and _are_texts(list(unreadable.values())),
        "daemons": _are_texts(found.get("daemons")),
        "sealed": isinstance(sealed, dict) and all(map(_are_texts, sealed.values())),
        "checksum": isinstance(found.get("checksum"), str),
    }
    return next((name for name, fits in is_right.items() if not fits), "")


def read_manifest(content: bytes) -> Manifest:
    """Parse a manifest, and refuse one that is damaged or newer."""
    found = json_in(content)
    if not isinstance(found, dict):
        raise RtError(f"its file {MANIFEST} is damaged: it holds no JSON object.")
    if isinstance(version := found.get("format_version"), int) and version > FORMAT_VERSION:
        raise RtError("a newer quietcore.linux has made it. Upgrade the collection.")
    if name := _wrong_field(found):
        raise RtError(f"its file {MANIFEST} is damaged: it has no valid {name}.")
    return cast("Manifest", found)
