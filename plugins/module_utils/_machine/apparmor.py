"""What AppArmor lets the QEMU of a libvirt guest do."""

from __future__ import annotations

import re

from .host import Host

_SHIPPED_RULES = "/etc/apparmor.d/abstractions/libvirt-qemu"
# The place that the distribution keeps for a site's own rules. libvirt reads it anew at each start of a guest.
LOCAL_RULES = "/etc/apparmor.d/local/abstractions/libvirt-qemu"


def hides_cpus_of_nodes(host: Host) -> bool:
    """Return whether the distribution's profile keeps QEMU from reading which CPUs a NUMA node has.

    A profile that is shipped but not enforced counts too: whoever switches AppArmor on must not lose their guests.
    """
    rules = host.read(_SHIPPED_RULES)
    return rules is not None and not re.search(r"^\s*/sys/devices/system/node/\S*cpumap\s+r", rules, re.MULTILINE)
