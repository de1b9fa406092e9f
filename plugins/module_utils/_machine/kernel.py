"""The running kernel, its command line, and the kernels in /boot."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import TypedDict

from .cpus import kernel_cpus
from .host import BOOT_ID, Host

WORD = r'(?:[^\s"]|"[^"]*"?)+'
CRASH_DUMP = "/proc/vmcore"
# The first of the arguments that only a trial boot has.
TRIAL_MARK = "quietcore.trial"
# The mark, and what any release has put behind it. A tool that copies the line may add words of its own after these.
_TRIAL_WORDS = (
    rf'(?:^| +)"?{re.escape(TRIAL_MARK)}=\w*(?: systemd\.wants=quietcore-trial\.timer)?(?: panic=10)?'
    r"(?: rd\.shell=0 rd\.emergency=reboot)?(?: rdinit=/quietcore/init)?"
    r'(?: systemd\.wants=quietcore-watchdog\.service)?(?: systemd\.mask=systemd-bless-boot\.service)?"?(?!\S)'
)


class Kernel(TypedDict):
    release: str | None
    realtime: bool | None
    cmdline: list[str]


def read_kernel(host: Host) -> Kernel:
    banner = host.value("/proc/version") or ""
    release = host.value("/proc/sys/kernel/osrelease") or (banner.split()[2] if banner.count(" ") > 2 else None)
    version = host.value("/proc/sys/kernel/version") or banner
    realtime = (
        bool(re.search(r"\bPREEMPT[_ ]RT\b", version))
        or host.value("/sys/kernel/realtime") == "1"
        or built_realtime(host, release or "")
    )
    return {"release": release, "realtime": realtime if realtime or version else None, "cmdline": live_arguments(host)}


def built_realtime(host: Host, release: str) -> bool:
    """Whether an installed kernel's configuration in /boot has CONFIG_PREEMPT_RT=y."""
    return b"CONFIG_PREEMPT_RT=y\n" in (host.read_bytes(f"/boot/config-{release}") or b"")


def installed_releases(host: Host) -> list[str]:
    """Return the releases of the kernels in /boot, oldest first."""
    return sorted((path.removeprefix("/boot/vmlinuz-") for path in host.glob("/boot/vmlinuz-*")), key=release_order)


def release_order(release: str) -> list[tuple[int, int, str]]:
    """Return a key that sorts releases as rpm does: a number outranks a word, and a tilde is less than the end."""
    parts = re.findall(r"(\d+)|([A-Za-z]+)|~", release)
    ranks = [(2, int(number), "") if number else (1 if word else -1, 0, word) for number, word in parts]
    return [*ranks, (0, 0, "")]


def version_key(release: str) -> list[int]:
    """Return all the numbers in a version string, in order."""
    return [int(number) for number in re.findall(r"\d+", release)]


def boot_id(host: Host) -> str:
    return host.value(BOOT_ID) or ""


def live_arguments(host: Host) -> list[str]:
    return split_arguments(without_trial(host.value("/proc/cmdline") or ""))


def without_trial(line: str) -> str:
    return re.sub(_TRIAL_WORDS, "", line)


def is_crash_kernel(host: Host) -> bool:
    """Whether this is the small kernel that kdump starts to save a dump."""
    return host.exists(CRASH_DUMP)


def trial_mark(host: Host) -> str:
    """Return "watched" or "unwatched" if this boot is a trial boot, and otherwise ""."""
    words = (host.value("/proc/cmdline") or "").split()
    return next((word.partition("=")[2] for word in words if word.startswith(f"{TRIAL_MARK}=")), "")


def split_arguments(line: str) -> list[str]:
    """Split a kernel command line into arguments. Double quotes hold spaces together, and are dropped."""
    return [word.replace('"', "") for word in re.findall(WORD, line)]


def join_arguments(arguments: Iterable[str]) -> str:
    return " ".join(re.sub(r"=(.* .*)", r'="\1"', argument, count=1) for argument in arguments)


def argument_key(argument: str) -> str:
    """Return a kernel argument's name, with underscores for hyphens: to the kernel they are the same."""
    return argument.partition("=")[0].replace("-", "_")


def argument_matches(argument: str, patterns: Iterable[str]) -> bool:
    """Whether a kernel argument matches a pattern: a name, which covers all values, or an exact `name=value`."""
    return any(
        argument == pattern if "=" in pattern else argument_key(argument) == argument_key(pattern)
        for pattern in patterns
    )


def isolated_by_kernel(host: Host) -> set[int]:
    """Return the CPUs of the running kernel's isolcpus. sysfs omits those that keep their load balancer."""
    balanced = (one for one in live_arguments(host) if re.fullmatch(r"isolcpus=managed_irq,[\d,-]+", one))
    return kernel_cpus(host.value("/sys/devices/system/cpu/isolated") or next(balanced, ""))
