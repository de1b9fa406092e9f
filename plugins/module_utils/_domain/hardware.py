"""A real-time guest's virtual hardware: what a new guest gets, and what an existing guest could change."""

from __future__ import annotations

from .._machine.host import Host
from .._machine.topology import cpu_flags
from .document import Document, element
from .summary import is_x86_domain, vcpu_count

# An idle Linux reads this register once a second, and each read is an exit.
_TSC_ADJUST = "cpu/feature[name=tsc_adjust]"


def _has_hosts_x86_cpu(document: Document) -> bool:
    """Tell whether a domain has the host's own x86 CPU. libvirt passes the caches through to no other model."""
    is_passed = document.attribute("cpu", "mode") in ("host-passthrough", "maximum")
    return is_passed and is_x86_domain(document) and document.root.getAttribute("type") == "kvm"


def _has_rdrand(host: Host, document: Document) -> bool:
    """Tell whether a guest can seed its random numbers from its CPU. Without that or an RNG, its boot can stall."""
    return _has_hosts_x86_cpu(document) and "rdrand" in cpu_flags(host)


def shape_new_guest(host: Host, document: Document, *, keeps_tsc_adjust: bool) -> None:
    """Give virt-install's XML one socket and the host's caches, and take out the devices that a guest does not need.

    This is no part of the tuning, which also reaches guests that exist, and which `revert` takes back.
    """
    document.put("cpu/topology", element("topology", sockets=1, cores=vcpu_count(document), threads=1))
    document.put("devices/tpm", "")
    if is_x86_domain(document):
        document.put("features/vmport", element("vmport", state="off"))
    if _has_hosts_x86_cpu(document):
        document.put("cpu/cache", element("cache", mode="passthrough"))
        if not keeps_tsc_adjust:
            document.put(_TSC_ADJUST, element("feature", policy="disable", name="tsc_adjust"))
    if _has_rdrand(host, document):
        document.put("devices/rng", "")


def hardware_advice(host: Host, document: Document) -> list[str]:
    """Return the edits that would give an existing domain the hardware of a new guest. A TPM may hold keys."""
    sockets = int(document.attribute("cpu/topology", "sockets") or vcpu_count(document))
    cells = len(document.find("cpu/numa/cell"))
    is_x86 = is_x86_domain(document)
    has_usb = any(node.getAttribute("model") != "none" for node in document.find("devices/controller[type=usb]"))
    uses_usb = document.find("devices/hostdev[type=usb]") or document.find("devices/disk/target[bus=usb]")
    has_caches = document.find("cpu/cache[mode=passthrough]")
    is_advised = {
        f"give <topology> one socket{' for each NUMA cell' * (cells > 1)}": sockets > max(cells, 1),
        "add <cache mode='passthrough'/> to <cpu>": _has_hosts_x86_cpu(document) and not has_caches,
        "add <feature policy='disable' name='tsc_adjust'/> to <cpu> if the guest has tsc=nowatchdog or tsc=reliable": (
            _has_hosts_x86_cpu(document) and not document.find(_TSC_ADJUST)
        ),
        "remove <rng>": document.find("devices/rng/backend[model=random]") and _has_rdrand(host, document),
        "remove USB, with model='none' on its controller": has_usb and not uses_usb,
        "add <timer name='hpet' present='no'/>": is_x86 and not document.find("clock/timer[name=hpet]"),
        "add <vmport state='off'/>": is_x86 and not document.find("features/vmport"),
    }
    return [edit for edit, applies in is_advised.items() if applies]
