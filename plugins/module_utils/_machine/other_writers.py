"""The lines with which an administrator has tuned a machine by hand. These files are only ever read here."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Literal, TypedDict

from .host import Host

Source = Literal["sysctl.d", "script", "irqbalance", "boot loader"]
_SYSCTL_FOLDERS = ("/lib/sysctl.d", "/usr/lib/sysctl.d", "/usr/local/lib/sysctl.d", "/run/sysctl.d", "/etc/sysctl.d")
_STARTED_AT_BOOT = (
    *("/etc/rc.local", "/etc/rc.d/rc.local", "/etc/crontab", "/etc/cron.d/*", "/etc/tmpfiles.d/*.conf"),
    *("/etc/systemd/system/*.service", "/etc/systemd/system/*.service.d/*.conf", "/etc/udev/rules.d/*.rules"),
)
_LOADER_FILES = (
    *("/etc/default/grub", "/etc/default/grub.d/*.cfg", "/etc/kernel/cmdline", "/etc/default/u-boot"),
    *("/etc/tuned/bootcmdline", "/boot/cmdline.txt", "/boot/firmware/cmdline.txt", "/boot/extlinux/extlinux.conf"),
    *("/boot/loader/entries/*.conf", "/boot/efi/loader/entries/*.conf", "/efi/loader/entries/*.conf"),
)
ISOLATING_ARGUMENTS = (
    *("isolcpus", "nohz_full", "rcu_nocbs", "irqaffinity", "kthread_cpus"),
    *("systemd.cpu_affinity", "workqueue.unbound_cpus", "tuned.non_isolcpus"),
)
# Commands that write a knob without naming it.
_TOOLS = {
    r"\bcpupower\b.*\bfrequency-set\b|\bcpufreq-set\b": "/sys/devices/system/cpu/cpu*/cpufreq/scaling_governor",
    r"\bset_irq_affinity|\btuna\b.*(--irqs|--isolate|\bisolate\b| -q\b)": "/proc/irq/*/smp_affinity",
    r"\bswapon\b(?! +(-s|--show))": "/proc/swaps",
}
_READING = r"(?:\b(?:cat|grep|test)\b[^;|&>]*|\[ +-\w|<|Condition\w+=!?) *[\"']?$"
_LARGEST_SCRIPT = 256 * 1024


class OtherWriter(TypedDict):
    """One line that sets something that we may set too.

    A line can hold a secret, so only what it sets is taken from it.
    """

    source: Source
    path: str
    line: int
    # A knob's path, in which * stands for any name; a variable of irqbalance's; or a boot argument.
    what: str
    # Empty for a script.
    value: str


OtherWriters = list[OtherWriter]


def sysctl_path(name: str) -> str:
    """The file of a sysctl.

    Where the first separator is a dot, dots and slashes trade places, as in `net.ipv4.conf.eth0/7.forwarding`.
    """
    if "/" not in name.partition(".")[0]:
        name = name.translate(str.maketrans("./", "/."))
    return f"/proc/sys/{name.lstrip('/')}"


def sysctl_lines(host: Host) -> Iterator[OtherWriter]:
    """Every assignment of the sysctl.d files, ours too, in the order in which they are applied."""
    by_name = {os.path.basename(path): path for folder in _SYSCTL_FOLDERS for path in host.glob(f"{folder}/*.conf")}
    for path in [*(by_name[name] for name in sorted(by_name)), "/etc/sysctl.conf"]:
        for number, line in enumerate((host.read(path) or "").splitlines(), 1):
            name, equals, value = line.strip().removeprefix("-").partition("=")
            if equals and not name.startswith(("#", ";")):
                knob = sysctl_path(name.strip())
                yield OtherWriter(source="sysctl.d", path=path, line=number, what=knob, value=" ".join(value.split()))


def _lines(host: Host, path: str) -> list[tuple[int, str]]:
    """A file's lines, with their numbers.

    Those of a file that is not ours, without comments. One that cannot be read, such as a folder, has none.
    """
    with suppress(OSError):
        text = "" if "quietcore" in os.path.basename(path) else host.read(path, _LARGEST_SCRIPT) or ""
        # Our block in a shared file is its last.
        lines = text.partition("# BEGIN quietcore.linux")[0].split("\n")
        return [(number, re.sub(r"(^|\s)#.*|^;.*", "", line)) for number, line in enumerate(lines, 1)]
    return []


def _knobs_in(line: str) -> Iterator[str]:
    for found in re.finditer(r"/(?:proc|sys)/[\w./*?\[\]${}:@-]+", line):
        if not re.search(_READING, line[: found.start()]):
            yield re.sub(r"\$+(\{\w+\}|\w+)", "*", found[0])
    if re.search(r"\bsysctl\b", line):
        yield from map(sysctl_path, re.findall(r"(?<![\w./])(\w+[./][\w./-]+) *=", line))
    yield from (knob for pattern, knob in _TOOLS.items() if re.search(pattern, line))


def _scripts(host: Host) -> Iterator[OtherWriter]:
    """The lines that write a knob, in the files that a boot runs.

    Also follows the administrator's own scripts that those files start.
    """
    paths = [path for pattern in _STARTED_AT_BOOT for path in host.glob(pattern)]
    seen = set()
    for path in paths:
        if (real := host.resolve(path)) in seen:
            continue
        seen.add(real)
        for number, line in _lines(host, path):
            for knob in dict.fromkeys(_knobs_in(line[:1000])):
                yield OtherWriter(source="script", path=path, line=number, what=knob, value="")
            for started in re.findall(r"(?<![\w/])/(?:usr/local|opt|etc|root|home|srv)/[\w./-]+", line):
                if os.path.isfile(host.path(started)) and (started.endswith(".sh") or _is_script(host, started)):
                    paths.append(started)


def _is_script(host: Host, path: str) -> bool:
    return os.access(host.path(path), os.R_OK) and host.read(path, 2) == "#!"


def _assignments(host: Host, source: Source, patterns: Collection[str], names: Collection[str]) -> OtherWriters:
    assignment = rf"(?<![\w.])({'|'.join(map(re.escape, names))})=[\"']?([^\s\"']+)"
    return [
        OtherWriter(source=source, path=path, line=number, what=name, value=value)
        for pattern in patterns
        for path in host.glob(pattern)
        for number, line in _lines(host, path)
        for name, value in re.findall(assignment, line)
    ]


def read_other_writers(host: Host, our_arguments: Collection[str]) -> OtherWriters:
    """Every such line of this machine.

    Some loaders keep the arguments that we added in the administrator's own line.
    """
    arguments = _assignments(host, "boot loader", patterns=_LOADER_FILES, names=ISOLATING_ARGUMENTS)
    masks = _assignments(
        host,
        "irqbalance",
        patterns=("/etc/default/irqbalance", "/etc/sysconfig/irqbalance"),
        names=("IRQBALANCE_BANNED_CPUS", "IRQBALANCE_BANNED_CPULIST"),
    )
    # Debian links /etc/sysctl.conf into sysctl.d, where it stands early.
    sysctls = {(host.resolve(one["path"]), one["line"]): one for one in sysctl_lines(host)}
    return [
        *(one for one in sysctls.values() if "quietcore" not in os.path.basename(one["path"])),
        *_scripts(host),
        *masks,
        *(one for one in arguments if f"{one['what']}={one['value']}" not in our_arguments),
    ]
