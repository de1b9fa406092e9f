"""Swap, page merging, transparent huge pages and memory statistics."""

from __future__ import annotations

from ..model import Concern, Inputs, Planned
from ..settings import file, setting, sysctl, sysfs, unit

# swap.target pulls in the swap that systemd finds by itself: GPT partitions, zram-generator and .swap units.
_SWAP_UNITS = ("swap.target", "zramswap.service", "zram-config.service", "dphys-swapfile.service")
_OVERCOMMIT = {"heuristic": 0, "always": 1, "never": 2}


def _swap_off(inputs: Inputs) -> Planned:
    variable = "rt_memory_swap"
    yield setting("swap", "swap", "off", variable=variable, why="never wait for a disk to bring a page back")
    why = "keep swap off after a reboot"
    yield setting("fstab", "/etc/fstab", "no swap", variable=variable, why=why)
    yield from (unit(name, "off", variable=variable, why=why) for name in _SWAP_UNITS)
    if inputs.systemd:
        # systemd makes a unit of any swap that appears, whoever has switched it on.
        text = "[Unit]\nWants=quietcore-devices.service\n"
        yield file("/etc/systemd/system/swap.d/quietcore.conf", text, variable=variable, why=why)


def plan_memory(inputs: Inputs) -> Planned:
    options = inputs.options
    if not options["rt_memory_swap"]:
        yield from _swap_off(inputs)
    if not options["rt_memory_ksm"]:
        for name in ("ksmtuned.service", "ksm.service"):
            yield unit(name, "off", variable="rt_memory_ksm", why="keep page merging off")
        yield setting("ksm", "ksm", "off", variable="rt_memory_ksm", why="keep page merging off")
    if options["rt_memory_thp"] != "keep":
        yield sysfs(
            "/sys/kernel/mm/transparent_hugepage/enabled",
            options["rt_memory_thp"],
            variable="rt_memory_thp",
            why="spare tasks the stalls of transparent huge pages",
        )
    yield sysctl(
        "vm.stat_interval",
        options["rt_memory_stat_interval"],
        variable="rt_memory_stat_interval",
        why="gather per-CPU memory statistics less often",
    )
    if options["rt_memory_overcommit"] != "keep":
        mode = _OVERCOMMIT[options["rt_memory_overcommit"]]
        yield sysctl(
            "vm.overcommit_memory", mode, variable="rt_memory_overcommit", why="decide when an allocation fails"
        )


CONCERN = Concern(plan_memory, roles=("rt_memory",))
