"""What AppArmor lets the QEMU of a libvirt guest do."""

from __future__ import annotations

import re

from .host import Host

SHIPPED_RULES = "/etc/apparmor.d/abstractions/libvirt-qemu"
# The place that the distribution keeps for a site's own rules. libvirt reads it anew at each start of a guest.
LOCAL_RULES = "/etc/apparmor.d/local/abstractions/libvirt-qemu"
# QEMU takes a guest's bound memory from threads on that memory's node, and exits if it cannot read the node's CPUs.
READ_CPUS_OF_NODES = "/sys/devices/system/node/node[0-9]*/cpumap r,"
# AppArmor sees a memfd on huge pages as the path "/". With "owner", the rule leaves out the real root folder.
SIZE_HUGE_MEMFD = "owner / w,"
# Each rule that a tuned guest can need, and how a profile that allows the same spells it.
_SPELLINGS = {READ_CPUS_OF_NODES: r"/sys/devices/system/node/\S*cpumap\s+r", SIZE_HUGE_MEMFD: r"(owner\s+)?/\s+r?w"}


def lacking_rules(host: Host) -> list[str]:
    """Return the rules that a tuned guest can need and the shipped profile lacks, even while it is not enforced."""
    if (shipped := host.read(SHIPPED_RULES)) is None:
        return []
    return [rule for rule in _SPELLINGS if rule not in rules_in(shipped)]


def rules_in(profile: str) -> list[str]:
    """Return the rules that a tuned guest can need, and that the text of a profile has in some spelling."""
    return [rule for rule, spelling in _SPELLINGS.items() if re.search(rf"^\s*{spelling}", profile, re.MULTILINE)]
