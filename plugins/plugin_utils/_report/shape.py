"""Checks the shape of JSON files that anyone may have edited, cut short or merged."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any, NamedTuple

from ...module_utils._errors import RtError
from .files import FORMAT_VERSION

_LARGEST_NUMBER = 10**40
_TYPE_NAMES = {
    str: "text",
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    dict: "an object",
    list: "a list",
}


class DamagedReportError(RtError):
    """A report cannot be read, or does not have the expected shape."""


class OrNull(NamedTuple):
    shape: object


class Table(NamedTuple):
    """The shape of a JSON object whose keys all match a pattern, and whose values all have the same shape."""

    keys: str
    shape: object


def json_in(text: str | bytes) -> Any:
    """Parse a text as JSON. Return None if it is not valid JSON."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def flaw_in(value: Any, shape: Any, place: str = "") -> str:
    """Describe the first mismatch between a JSON value and its expected shape. Return "" if there is none.

    A shape is a type, an OrNull, a Table, a list with its items' shape, or a dict with the shape under each key. A key
    that ends in "?" may be absent.
    """
    if isinstance(shape, OrNull):
        return "" if value is None else flaw_in(value, shape.shape, place)
    kind = shape if isinstance(shape, type) else list if isinstance(shape, list) else dict
    fits = isinstance(value, kind)
    if kind in (int, float):
        fits = isinstance(value, (int, kind)) and not isinstance(value, bool) and abs(value) < _LARGEST_NUMBER
    if not fits:
        shown = _TYPE_NAMES[type(value)] if isinstance(value, (dict, list)) else f"{json.dumps(value):.40}"
        return f"{place or 'its content'} is {shown}, and should be {_TYPE_NAMES[kind]}"
    if isinstance(shape, type):
        return ""
    if isinstance(shape, list):
        parts = [(item, shape[0], f"{place}[{index}]") for index, item in enumerate(value)]
    elif isinstance(shape, Table):
        if odd := [key for key in value if not re.fullmatch(shape.keys, key)]:
            return f"{place} has the key {json.dumps(odd[0]):.40}"
        parts = [(item, shape.shape, f"{place}.{key}") for key, item in value.items()]
    else:
        if missing := [key for key in shape if key not in value and not key.endswith("?")]:
            return f"{place or 'it'} has no {missing[0]}"
        named = {key.removesuffix("?"): inner for key, inner in shape.items()}
        parts = [(value[key], inner, f"{place}.{key}".lstrip(".")) for key, inner in named.items() if key in value]
    return next(filter(None, (flaw_in(*part) for part in parts)), "")


def damaged(path: Path, cause: str) -> DamagedReportError:
    return DamagedReportError(f"{path} is damaged: {cause}")


def read_report(path: Path, shape: object) -> dict[str, Any] | None:
    """Load a JSON report, or return None if the file is absent. Raise if its shape or format version is wrong."""
    if not path.exists():
        return None
    if not path.is_file():
        raise damaged(path, "it is not a file")
    try:
        document: dict[str, Any] = json.loads(path.read_bytes())
    except OSError as error:
        raise DamagedReportError(f"{path} cannot be read: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise damaged(path, f"it is not JSON ({error})") from error
    if not (flaw := flaw_in(document, {"format_version": int})) and document["format_version"] != FORMAT_VERSION:
        raise DamagedReportError(
            f"{path} has format_version {document['format_version']}, and this release reads {FORMAT_VERSION}"
        )
    if flaw := flaw or flaw_in(document, shape):
        raise damaged(path, flaw)
    return document
