"""Checks the content of the files in a copy of a machine, so that an error can name a damaged file."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress

from ...module_utils._errors import RtError
from ...module_utils._machine.cpus import MAX_CPUS, kernel_cpus
from ...module_utils._machine.fixture import Dump
from ...module_utils._machine.folders import CAPTURED
from .._report.files import is_time

THREAD_STAT = re.compile(r"/proc/\d+/stat")


def is_thread_stat(text: str) -> bool:
    """Return whether a text has the fields of /proc/N/stat, up to the scheduling policy."""
    head, _parenthesis, tail = text.rpartition(") ")
    return bool(re.match(r"[0-9]{1,20} \(", head) and re.match(r"\S(?: -?[0-9]{1,20}){38}(?!\S)", tail))


def _is_cpu_list(text: str) -> bool:
    kernel_cpus(text)  # Raises for a CPU number past the limit.
    return bool(re.fullmatch(r"\(null\)|\d+(-\d+)?(,\d+(-\d+)?)*", text))


def _is_libvirt_xml(text: str) -> bool:
    from ...module_utils._domain.document import parse  # noqa: PLC0415 - few copies have a domain

    return bool(parse(text).getElementsByTagName("name"))


_NUMBERS = (
    r"numa_node|cpu_capacity|(nr|surplus)_hugepages|index\d+/id|ifindex|mtu|dev_port|pages_shared"
    r"|sriov_(totalvfs|numvfs|offset|stride)"
)
_MASKS = r"cpumap|workqueue/cpumask|writeback/cpumask|default_smp_affinity|[rx]ps_cpus"
_CPU_LISTS = r"cpu/(online|present|isolated|nohz_full)|cpulist|cpu_atom/cpus|\w+_(siblings|cpu|affinity)_list"
# The paths, what their content is, and its regex or test. An empty file passes, since the kernel has such files.
_SHAPES: list[tuple[str, str, str | Callable[[str], bool]]] = [
    (r"/proc/\d+(/task/\d+)?/stat", "a thread's status", is_thread_stat),
    (CAPTURED, "a time such as 2026-01-31T12:00:00Z", is_time),
    (rf"/sys/.*/({_NUMBERS})", "a number", r"-?\d{1,20}"),
    (rf"/(sys|proc)/.*/({_CPU_LISTS})", f"a list of up to {MAX_CPUS} CPUs", _is_cpu_list),
    (rf"/(sys|proc)/.*/({_MASKS})", "a mask", r"[0-9a-fA-F]+(,[0-9a-fA-F]+)*"),
    (r"/sys/.*/net/[^/]+/flags", "a number", r"(0x)?[0-9a-fA-F]+"),
    (r"/proc/uptime", "a number of seconds", r"\d+(\.\d+)?( .*)?"),
    (r"/proc/swaps", "a table of swap devices", r".*(\n\S+\s+\S+\s+\d+\s+\d+\s+-?\d+ *)*"),
    (r"/etc/libvirt/qemu/.*\.xml", "libvirt's XML", _is_libvirt_xml),
]
_HAS_SHAPE = re.compile("|".join(f"(?P<shape{index}>{shape[0]})" for index, shape in enumerate(_SHAPES)))


def check_shape(path: str, content: bytes) -> None:
    """Raise RtError if a machine's file, such as a CPU list in /sys, does not have the format of its path."""
    found = _HAS_SHAPE.fullmatch(path)
    text = content.decode(errors="replace").strip(" \t\r\n\0") if found else ""
    if found and text:
        _paths, what, test = _SHAPES[int(str(found.lastgroup).removeprefix("shape"))]
        with suppress(RtError):
            if re.fullmatch(test, text, re.ASCII) if isinstance(test, str) else test(text):
                return
        raise RtError(f"its file {path} is damaged: it does not hold {what}.")


class CheckedDump(Dump):
    """A copy of a machine that refuses a damaged file when it is read."""

    def read_bytes(self, path: str, limit: int = -1) -> bytes | None:
        if content := super().read_bytes(path, limit):
            check_shape(path, content)
        return content
