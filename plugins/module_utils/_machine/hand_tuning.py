"""Find the lines with which an administrator has tuned a machine by hand. These files are only ever read here."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress

from .host import Host
from .other_writers import OtherWriter, OtherWriters, Source, sysctl_lines, sysctl_path
from .script_lines import GOVERNOR, knobs_in, pins_in, sysctls_in

# Debian's, SUSE's, RHEL's and BusyBox's. Each file has the name of its user.
_USERS_CRONTABS = ("/var/spool/cron/crontabs/*", "/var/spool/cron/tabs/*", "/var/spool/cron/*", "/etc/crontabs/*")
# What a boot, a timer, a link that comes up or a guest that starts will run.
_STARTED_BY_THE_SYSTEM = (
    *("/etc/rc.local", "/etc/rc.d/rc.local", "/etc/tmpfiles.d/*.conf", "/etc/udev/rules.d/*.rules"),
    *("/etc/systemd/system/*.service", "/etc/systemd/system/*.service.d/*.conf"),
    *("/etc/crontab", "/etc/anacrontab", "/etc/cron.*/*", *_USERS_CRONTABS),
    *("/etc/libvirt/hooks/*", "/etc/libvirt/hooks/*.d/*", "/etc/libvirt/hooks/qemu.d/*/*/*/*"),
    *("/etc/network/interfaces", "/etc/network/interfaces.d/*", "/etc/network/if-*up.d/*"),
    *("/etc/NetworkManager/dispatcher.d/*", "/etc/NetworkManager/dispatcher.d/*.d/*"),
    *("/etc/networkd-dispatcher/*.d/*", "/etc/sysconfig/network-scripts/ifcfg-*"),
)
_BACKUP = re.compile(r"(~|\.(bak|orig|dpkg-\w+|rpm(new|save|orig)))$")
_LOADER_FILES = (
    *("/etc/default/grub", "/etc/default/grub.d/*.cfg", "/etc/kernel/cmdline", "/etc/default/u-boot"),
    *("/etc/tuned/bootcmdline", "/boot/cmdline.txt", "/boot/firmware/cmdline.txt", "/boot/extlinux/extlinux.conf"),
    *("/boot/loader/entries/*.conf", "/boot/efi/loader/entries/*.conf", "/efi/loader/entries/*.conf"),
)
ISOLATING_ARGUMENTS = (
    *("isolcpus", "nohz_full", "rcu_nocbs", "irqaffinity", "kthread_cpus"),
    *("systemd.cpu_affinity", "workqueue.unbound_cpus", "tuned.non_isolcpus"),
)
_LARGEST_SCRIPT = 256 * 1024
# Any user's crontab can name further scripts.
_MOST_STARTED_SCRIPTS = 500


def _lines(host: Host, path: str) -> list[tuple[int, str]]:
    """Return the numbered lines of someone else's file, if readable, with continuations joined and no comments."""
    lines: list[tuple[int, str]] = []
    with suppress(OSError):
        text = "" if "quietcore" in os.path.basename(path) else host.read(path, _LARGEST_SCRIPT) or ""
        # Our block in a shared file is its last.
        for number, whole in enumerate(text.partition("# BEGIN quietcore.linux")[0].split("\n"), 1):
            line = re.sub(r"(^|\s)#.*|^;.*", "", whole).rstrip()
            if lines and lines[-1][1].endswith("\\"):
                lines[-1] = (lines[-1][0], lines[-1][1][:-1] + line)
            else:
                lines.append((number, line))
    return lines


def _started_scripts(host: Host, path: str, line: str) -> Iterator[str]:
    """Yield the administrator's own scripts that one line of the file `path` starts."""
    user = os.path.basename(path) if f"{os.path.dirname(path)}/*" in _USERS_CRONTABS else "root"
    home = "/root/" if user == "root" else f"/home/{user}/"
    line = re.sub(r'(?:~|\$HOME|\$\{HOME\})"?/', lambda _match: home, line)
    for started in re.findall(r"(?<![\w/])/(?:usr/local|opt|etc|root|home|srv)/[\w./-]+", line):
        if os.path.isfile(host.path(started)) and _is_script(host, started):
            yield started


def _scripts(host: Host) -> Iterator[OtherWriter]:
    """Yield the lines that write a knob or pin a program, in what the system runs and in the scripts that it starts."""
    paths = [path for pattern in _STARTED_BY_THE_SYSTEM for path in host.glob(pattern) if not _BACKUP.search(path)]
    most = len(paths) + _MOST_STARTED_SCRIPTS
    seen = set()
    for path in paths:
        if (real := host.resolve(path)) in seen:
            continue
        seen.add(real)
        for number, whole in _lines(host, path):
            line = whole[:1000]
            for knob in dict.fromkeys([*knobs_in(line), *map(sysctl_path, sysctls_in(line))]):
                yield OtherWriter(source="script", path=path, line=number, what=knob, value="")
            for cpus in pins_in(line):
                yield OtherWriter(source="pin", path=path, line=number, what=cpus, value="")
            if len(paths) < most:
                paths += [one for one in _started_scripts(host, path, line) if one not in paths]


def _sysfs_lines(host: Host) -> Iterator[OtherWriter]:
    """Yield the assignments that sysfsutils applies at boot. Its `mode` and `owner` lines set no value."""
    for path in ("/etc/sysfs.conf", *host.glob("/etc/sysfs.d/*.conf")):
        for number, line in _lines(host, path):
            if found := re.match(r"\s*([^=\s]+)\s*=", line):
                knob = os.path.normpath(f"/sys/{found[1]}")
                yield OtherWriter(source="script", path=path, line=number, what=knob, value="")


def _governor_lines(host: Host) -> Iterator[OtherWriter]:
    """Yield the line from which cpufrequtils, and the one from which cpupower's unit, sets the governor at boot."""
    # The script of cpufrequtils has a governor of its own, which counts where the administrator has named none.
    files = ("/etc/init.d/cpufrequtils", "/etc/default/cpufrequtils")
    lines = _assignments(host, "script", patterns=files, names=("ENABLE", "GOVERNOR"))
    last = {one["what"]: one for one in lines}
    is_on = "ENABLE" not in last or last["ENABLE"]["value"] == "true"
    found = [last["GOVERNOR"]] if is_on and "GOVERNOR" in last else []
    if host.glob("/etc/systemd/system/*.wants/cpupower.service"):
        files = ("/etc/sysconfig/cpupower", "/etc/default/cpupower")
        found += _assignments(host, "script", patterns=files, names=("CPUPOWER_START_OPTS", "GOVERNOR", "governor"))
    return (OtherWriter(source="script", path=one["path"], line=one["line"], what=GOVERNOR, value="") for one in found)


def _is_script(host: Host, path: str) -> bool:
    return path.endswith(".sh") or (os.access(host.path(path), os.R_OK) and host.read(path, 2) == "#!")


def _assignments(host: Host, source: Source, patterns: Collection[str], names: Collection[str]) -> OtherWriters:
    """Return each `name=value` for one of `names` in the files that match the glob `patterns`."""
    assignment = rf"(?<![\w.])({'|'.join(map(re.escape, names))})=[\"']?([^\s\"']+)"
    return [
        OtherWriter(source=source, path=path, line=number, what=name, value=value)
        for pattern in patterns
        for path in host.glob(pattern)
        for number, line in _lines(host, path)
        for name, value in re.findall(assignment, line)
    ]


def read_other_writers(host: Host, our_arguments: Collection[str]) -> OtherWriters:
    """Return the lines by which others tune this machine, but not `our_arguments`, which a loader's line may hold."""
    arguments = _assignments(host, "boot loader", patterns=_LOADER_FILES, names=ISOLATING_ARGUMENTS)
    files = ("/etc/default/irqbalance", "/etc/sysconfig/irqbalance")
    masks = _assignments(host, "irqbalance", files, names=("IRQBALANCE_BANNED_CPUS", "IRQBALANCE_BANNED_CPULIST"))
    # Debian links /etc/sysctl.conf into sysctl.d, where it stands early.
    sysctls = {(host.resolve(one["path"]), one["line"]): one for one in sysctl_lines(host)}
    return [
        *(one for one in sysctls.values() if "quietcore" not in os.path.basename(one["path"])),
        *_scripts(host),
        *_sysfs_lines(host),
        *_governor_lines(host),
        *masks,
        *(one for one in arguments if f"{one['what']}={one['value']}" not in our_arguments),
    ]
