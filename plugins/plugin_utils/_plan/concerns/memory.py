"""Swap, page merging, transparent huge pages and memory statistics."""

from __future__ import annotations

from ....module_utils._settings.model import Setting
from ..model import Inputs, Planned
from ..settings import file, sysctl, sysfs, unit

# swap.target pulls in the swap that systemd finds by itself: GPT partitions, zram-generator and .swap units.
_SWAP_UNITS = ("swap.target", "zramswap.service", "zram-config.service", "dphys-swapfile.service")
_OVERCOMMIT = {"heuristic": 0, "always": 1, "never": 2}


def plan_memory(inputs: Inputs) -> Planned:
    options = inputs.options
    if not options["rt_memory_swap"]:
        yield Setting(
            kind="swap",
            target="swap",
            value="off",
            why="never wait for a disk to bring a page back",
            variable="rt_memory_swap",
        )
        yield Setting(
            kind="fstab",
            target="/etc/fstab",
            value="no swap",
            why="keep swap off after a reboot",
            variable="rt_memory_swap",
        )
        yield from (
            unit(name, "off", variable="rt_memory_swap", why="keep swap off after a reboot") for name in _SWAP_UNITS
        )
        if inputs.systemd:
            # systemd makes a unit of any swap that appears, whoever has switched it on.
            text = "[Unit]\nWants=quietcore-devices.service\n"
            path = "/etc/systemd/system/swap.d/quietcore.conf"
            yield file(path, text, variable="rt_memory_swap", why="keep swap off after a reboot")
    if not options["rt_memory_ksm"]:
        yield from (
            unit(name, "off", variable="rt_memory_ksm", why="keep page merging off")
            for name in ("ksmtuned.service", "ksm.service")
        )
        yield Setting(kind="ksm", target="ksm", value="off", why="keep page merging off", variable="rt_memory_ksm")
    if (policy := options["rt_memory_thp"]) != "keep":
        why = "spare tasks the stalls of transparent huge pages"
        yield sysfs("/sys/kernel/mm/transparent_hugepage/enabled", policy, variable="rt_memory_thp", why=why)
    seconds = options["rt_memory_stat_interval"]
    yield sysctl(
        "vm.stat_interval",
        seconds,
        variable="rt_memory_stat_interval",
        why="gather per-CPU memory statistics less often",
    )
    if (policy := options["rt_memory_overcommit"]) != "keep":
        yield sysctl(
            "vm.overcommit_memory",
            _OVERCOMMIT[policy],
            variable="rt_memory_overcommit",
            why="decide when an allocation fails",
        )
