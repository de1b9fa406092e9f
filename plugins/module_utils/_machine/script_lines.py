"""Which knobs one line of a script, a crontab, a unit or a udev rule writes. The line is searched, and never run.

A knob is a path, in which * stands for any name. What has no file is `link/<interface>/<group>/<key>`.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from .cpus import format_cpus, from_mask

GOVERNOR = "/sys/devices/system/cpu/cpu*/cpufreq/scaling_governor"
# Commands that write a knob without naming it.
_TOOLS = {
    r"\bcpupower\b.*\bfrequency-set\b|\bcpufreq-set\b": GOVERNOR,
    r"\bset_irq_affinity|\btuna\b.*(--irqs|--isolate|\bisolate\b| -q\b)": "/proc/irq/*/smp_affinity",
    r"\bswapon\b(?! +(-s|--show))": "/proc/swaps",
    r"\bhugeadm\b.*--pool-pages-min|\bvirsh\b.*\ballocpages\b|\bdpdk-hugepages\S* .*(--setup|--reserve|-r\b)": (
        "/proc/sys/vm/nr_hugepages"
    ),
    r"\bhugeadm\b.*--thp-(always|madvise|never)": "/sys/kernel/mm/transparent_hugepage/enabled",
}
# The switches with which ethtool changes something, by the group of settings that each is for.
_ETHTOOL_GROUPS = {
    **dict.fromkeys(("-C", "--coalesce"), "coalesce"),
    **dict.fromkeys(("-K", "--features", "--offload"), "offloads"),
    **dict.fromkeys(("-L", "--set-channels"), "channels"),
    **dict.fromkeys(("-X", "--set-rxfh-indir", "--rxfh"), "rss"),
    "--set-eee": "eee",
}
_QUOTING = r"[\"'\\]"
_READING = r"(?:\b(?:cat|grep|test)\b[^;|&>]*|\[ +-\w|<|Condition\w+=!?) *$"
# What the shell, systemd or udev replaces: a command, a variable, a list in braces, or a specifier.
_EXPANSION = r"\$+\(+[^()]*\)+|`[^`]*`|\$+\{[^{}]*\}|\$+\w+|\{[\w.,]*\}|%\w"


def _with_wildcards(text: str) -> str:
    """Replace each variable, command substitution, brace list and specifier in a text by "*"."""
    return re.sub(_EXPANSION, "*", text)


def _written_files(line: str) -> Iterator[str]:
    """Yield the /proc and /sys paths that a line of a script or a udev rule seems to write."""
    for found in re.finditer(rf"/(?:proc|sys)/(?:{_EXPANSION}|[\w./*?\[\]:@-])+", line):
        if not re.search(_READING, line[: found.start()]):
            yield os.path.normpath(_with_wildcards(found[0]))
    # A udev rule names a file below its device, and any other test of the rule can choose the device.
    for name in re.findall(r"\bATTR\{([\w./-]+)\} *:?=(?!=)", line):
        yield f"/sys/class/net/*/{name}" if name.startswith("queues/") else f"/sys/*/{name}"


def _interface_settings(line: str) -> Iterator[str]:
    """Yield a `link/<interface>/<group>/<key>` name for each setting that a line changes with ethtool or tc."""
    switches = "|".join(_ETHTOOL_GROUPS)
    # An ifcfg file has ethtool's arguments in ETHTOOL_OPTS, with a semicolon between two commands.
    if re.search(r"(?i)ethtool", line):
        for switch, interface, words in re.findall(rf"(?<![\w-])({switches}) +([^\s;|&]+)([^;|&>]*)", line):
            group = _ETHTOOL_GROUPS[switch]
            keys = ["table"] if group == "rss" else re.findall(r"(?<!\S)([a-z][\w-]*) +(?:on|off|\d+|\*)", words)
            yield from (f"link/{interface}/{group}/{key}" for key in keys)
    for interface in re.findall(r"\btc +qdisc +(?:add|replace|change|del|delete)\b[^;|&]*?\bdev +([^\s;|&]+)", line):
        yield f"link/{interface}/qdisc/root"


def sysctls_in(line: str) -> list[str]:
    """Return the names of the sysctls that a line sets with the sysctl command."""
    if not re.search(r"\bsysctl\b", line):
        return []
    return re.findall(r"(?<![\w./])(\w+[./][\w./*-]+) *=", _with_wildcards(re.sub(_QUOTING, "", line)))


def pins_in(line: str) -> Iterator[str]:
    """Yield each list of CPUs to which a line pins a program, by a unit's CPUAffinity= or by taskset."""
    line = re.sub(_QUOTING, "", line)
    cpus = r"\d{1,4}(?:-\d{1,4})?"
    yield from re.findall(rf"^\s*CPUAffinity *= *({cpus}(?:[ ,]+{cpus})*)$", line)
    for switches, value in re.findall(r"\btaskset((?: +--?[a-z-]+)*) +([\w,-]+) +[^\s;|&>]", line):
        if re.search(r" --cpu-list| -[ap]*c", switches):
            yield from re.findall(rf"^{cpus}(?:,{cpus})*$", value)
        elif re.fullmatch(r"(0x)?[\da-f]+", value, re.IGNORECASE):
            yield format_cpus(from_mask(value.lower().removeprefix("0x")))


def knobs_in(line: str) -> Iterator[str]:
    """Yield each knob that a line writes, by its file or through a well-known command other than sysctl."""
    line = re.sub(_QUOTING, "", line)
    yield from _written_files(line)
    yield from _interface_settings(_with_wildcards(re.sub(r"\$\{?ETHTOOL\}?", "ethtool", line)))
    yield from (knob for pattern, knob in _TOOLS.items() if re.search(pattern, line))
