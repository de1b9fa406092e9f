"""The definition of a new guest, with its disk and its cloud-init seed."""

from __future__ import annotations

import json
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .._errors import RtError
from .._machine.host import Host
from .document import Document, element
from .hardware import shape_new_guest

IMAGES = "/var/lib/libvirt/images"
SEED_PUBLISHER = "quietcore.linux"
PCI_ADDRESS = re.compile(r"(?:([0-9a-f]{4,8}):)?([0-9a-f]{2}):([0-9a-f]{2})\.([0-7])")


def disk_paths(name: str) -> tuple[str, str]:
    """Return the paths of a new guest's disk and of its cloud-init seed."""
    return f"{IMAGES}/{name}.qcow2", f"{IMAGES}/{name}-seed.iso"


def _image_info(host: Host, path: str) -> dict[str, Any]:
    return dict(json.loads(host.run("qemu-img", "info", "--force-share", "--output=json", host.path(path)).stdout))


def needed_kib(host: Host, source: Mapping[str, Any]) -> int:
    """Return the free space that a new guest's disk needs, as an overlay or as a copy of its image."""
    return 1024 if source["linked"] else host.allocated_kib(source["image"]) + 1024


def size_kib(host: Host, image: str) -> int:
    """Return a disk image's virtual size, which is the size that a guest sees."""
    return int(_image_info(host, image)["virtual-size"] // 1024)


def check_disk_size(name: str, source: Mapping[str, Any], image_kib: int) -> None:
    """Refuse a guest's disk_size if it is smaller than the image that the disk is made from."""
    if 0 < source["disk_kib"] < image_kib:
        raise RtError(
            f"rt_domains[{name}].disk_size: {source['image']} has {-(-image_kib // 1024)}M already, and a disk is "
            "never shrunk. Ask for at least that, or remove disk_size."
        )


def make_disk(host: Host, path: str, name: str, source: Mapping[str, Any]) -> None:
    """Create a new guest's qcow2 disk from its image, as an overlay or a copy, and grow it to the wanted size."""
    if host.in_container and not host.exists(source["image"]):
        # The guest never starts there, but its definition needs a disk.
        with host.creating(path) as draft:
            host.run("qemu-img", "create", "-f", "qcow2", draft, "1M")
        return
    image = _image_info(host, source["image"])
    check_disk_size(name, source, image_kib=image["virtual-size"] // 1024)
    with host.creating(path) as draft:
        if source["linked"]:
            host.run(
                "qemu-img", "create", "-f", "qcow2", "-F", image["format"], "-b", host.path(source["image"]), draft
            )
        else:
            host.run("qemu-img", "convert", "-f", image["format"], "-O", "qcow2", host.path(source["image"]), draft)
        if source["disk_kib"] * 1024 > image["virtual-size"]:
            host.run("qemu-img", "resize", "-f", "qcow2", draft, f"{source['disk_kib']}K")


def make_seed(host: Host, path: str, name: str, texts: Mapping[str, str]) -> None:
    """Write a guest's cloud-init seed, an ISO image. `texts` has the content of its files, by name."""
    with tempfile.TemporaryDirectory() as folder, host.creating(path) as draft:
        files = {
            "meta-data": json.dumps({"instance-id": name, "local-hostname": name}),
            "user-data": "#cloud-config\n",
            **texts,
        }
        for file, text in files.items():
            Path(folder, file).write_text(text, encoding="utf-8")
        host.run(
            *["xorriso", "-as", "mkisofs", "-quiet", "-volid", "cidata", "-publisher", SEED_PUBLISHER],
            *["-joliet", "-rock", "-output", draft, folder],
        )


def _backing_store(host: Host, disk: str) -> str:
    """Return the XML that names each image beneath a disk. Empty where there is none.

    libvirt would find them by itself, but its helper for AppArmor may not read a block device, or a file in an unusual
    place, and then gives QEMU no access to that image.
    """
    chain = json.loads(host.run("qemu-img", "info", "--force-share", "--backing-chain", "--output=json", disk).stdout)
    xml = element("backingStore")
    for image in reversed(chain[1:]):
        path = image["filename"]
        is_device = Path(path).is_block_device()
        inside = element("format", type=image["format"]) + element("source", **{"dev" if is_device else "file": path})
        xml = element("backingStore", inside + xml, type="block" if is_device else "file")
    return xml if chain[1:] else ""


def describe(host: Host, uri: str, name: str, source: Mapping[str, Any], keeps_tsc_adjust: bool = False) -> Document:
    """Return a new guest's domain XML without defining the guest, so that it can be tuned before it first starts."""
    disk, seed = map(host.path, disk_paths(name))
    printed = host.run(
        *["virt-install", f"--connect={uri}", f"--name={name}", f"--virt-type={source['type']}"],
        *[f"--memory={source['memory_kib'] // 1024}", f"--vcpus={source['vcpus']}", "--osinfo=linux2020"],
        *[f"--disk=path={disk},format=qcow2,bus=virtio", f"--disk=path={seed},format=raw,bus=virtio,readonly=on"],
        *["--network=none", "--graphics=none", "--controller=usb,model=none", "--import", "--dry-run", "--print-xml"],
        *(["--boot=uefi"] if source["uefi"] else []),
    )
    document = Document(printed.stdout)
    shape_new_guest(host, document, keeps_tsc_adjust=keeps_tsc_adjust)
    if source["linked"]:
        # The first disk is the guest's own, and the second its seed.
        document.put("devices/disk/backingStore", _backing_store(host, disk))
    document.put("devices/interface", "".join(_interface_xml(nic) for nic in source["nics"] if not nic["pci"]))
    sources = [pci_source(nic["pci"]) for nic in source["nics"] if nic["pci"]]
    hostdevs = (element("hostdev", xml, mode="subsystem", type="pci", managed="yes") for xml in sources)
    document.put("devices/hostdev", "".join(hostdevs))
    return document


def pci_source(address: str, kind: str | None = None) -> str:
    """Return the <source> element that names a PCI device of the host."""
    domain, bus, slot, function = (f"0x{part or 0}" for part in PCI_ADDRESS.findall(address)[0])
    return element("source", element("address", type=kind, domain=domain, bus=bus, slot=slot, function=function))


def mac_and_vlan(nic: Mapping[str, Any]) -> str:
    """Return a NIC's <mac> and <vlan> elements, each only if the NIC sets it."""
    mac = element("mac", address=nic["mac"]) if nic["mac"] else ""
    return mac + (element("vlan", element("tag", id=nic["vlan"])) if nic["vlan"] else "")


def _interface_xml(nic: Mapping[str, Any]) -> str:
    inside = mac_and_vlan(nic)
    if nic["sriov"]:
        return element("interface", inside + pci_source(nic["sriov"], "pci"), type="hostdev", managed="yes")
    inside += element("model", type="virtio") + (element("driver", queues=nic["queues"]) if nic["queues"] else "")
    if nic["bridge"]:
        return element("interface", inside + element("source", bridge=nic["bridge"]), type="bridge")
    socket = element("source", type="unix", path=nic["vhost_user"], mode=nic["vhost_user_mode"])
    return element("interface", inside + socket, type="vhostuser")
