"""What the kernel's files look like, so that a damaged one in a copy of a machine is refused by its name."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from datetime import datetime

from ...module_utils._errors import RtError
from ...module_utils._machine.cpus import MAX_CPUS, kernel_cpus
from ...module_utils._machine.fixture import Dump
from ...module_utils._machine.folders import CAPTURED

STAT = re.compile(r"/proc/\d+/stat")


def json_in(text: str | bytes) -> object:
    """Return the JSON document in a text, or None where the text is none."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def is_thread(text: str) -> bool:
    """Return whether a text has the fields of /proc/N/stat, up to the scheduling policy."""
    head, _parenthesis, tail = text.rpartition(") ")
    return bool(re.match(r"[0-9]{1,20} \(", head) and re.match(r"\S(?: -?[0-9]{1,20}){38}(?!\S)", tail))


def is_time(text: str) -> bool:
    """Return whether a text is a time as a capture writes it."""
    try:
        datetime.strptime(text, "%Y-%m-%dT%H:%M:%S%z")
    except ValueError:
        return False
    return text.endswith("Z")


def _is_cpu_list(text: str) -> bool:
    try:
        kernel_cpus(text)
    except RtError:
        return False
    return bool(re.fullmatch(r"\(null\)|\d+(-\d+)?(,\d+(-\d+)?)*", text))


def _is_xml(text: str) -> bool:
    from ...module_utils._domain.document import parse  # noqa: PLC0415 - few copies have a domain

    try:
        return bool(parse(text).getElementsByTagName("name"))
    except RtError:
        return False


def _matches(pattern: str) -> Callable[[str], object]:
    return re.compile(pattern, re.ASCII).fullmatch


_NUMBERS = (
    r"numa_node|cpu_capacity|(nr|surplus)_hugepages|index\d+/id|ifindex|mtu|dev_port|pages_shared"
    r"|sriov_(totalvfs|numvfs|offset|stride)"
)
_CPU_LISTS = r"cpu/(online|present|isolated|nohz_full)|cpulist|cpu_atom/cpus|\w+_(siblings|cpu|affinity)_list"
# The paths, what their content is, and the test for it. An empty file passes, as a kernel can give one.
_SHAPES: list[tuple[str, str, Callable[[str], object]]] = [
    (STAT.pattern, "a thread's status", is_thread),
    (CAPTURED, "a time such as 2026-01-31T12:00:00Z", is_time),
    (rf"/sys/.*/({_NUMBERS})", "a number", _matches(r"-?\d{1,20}")),
    (rf"/(sys|proc)/.*/({_CPU_LISTS})", f"a list of up to {MAX_CPUS} CPUs", _is_cpu_list),
    (
        r"/(sys|proc)/.*/(cpumap|workqueue/cpumask|writeback/cpumask|default_smp_affinity|[rx]ps_cpus)",
        "a mask",
        _matches(r"[0-9a-fA-F]+(,[0-9a-fA-F]+)*"),
    ),
    (r"/sys/.*/net/[^/]+/flags", "a number", _matches(r"(0x)?[0-9a-fA-F]+")),
    (r"/proc/uptime", "a number of seconds", _matches(r"\d+(\.\d+)?( .*)?")),
    (r"/proc/swaps", "a table of swap devices", _matches(r".*(\n\S+\s+\S+\s+\d+\s+\d+\s+-?\d+ *)*")),
    (r"/etc/libvirt/qemu/.*\.xml", "libvirt's XML", _is_xml),
]
_HAS_SHAPE = re.compile("|".join(f"(?P<shape{index}>{shape[0]})" for index, shape in enumerate(_SHAPES)))


def check_shape(path: str, content: bytes) -> None:
    """Refuse a file of a machine whose content is not what that file always holds."""
    found = _HAS_SHAPE.fullmatch(path)
    text = content.decode(errors="replace").strip(" \t\r\n\0") if found else ""
    if found and text:
        _paths, what, fits = _SHAPES[int(str(found.lastgroup).removeprefix("shape"))]
        if not fits(text):
            raise RtError(f"its file {path} is damaged: it does not hold {what}.")


class CheckedDump(Dump):
    """A copy of a machine that refuses a damaged file when it is read."""

    def read_bytes(self, path: str, limit: int = -1) -> bytes | None:
        content = super().read_bytes(path, limit)
        if content:
            check_shape(path, content)
        return content
