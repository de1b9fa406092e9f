"""What a guest was created from, as far as its definition, its disk and its cloud-init seed show."""

from __future__ import annotations

import hashlib
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, TypedDict

from .._machine.host import Host
from .create import SEED_PUBLISHER, disk_paths
from .document import Document, children, host_device

# The keys of a guest's record for the disks that we made, and for the digest of the XML that we defined it from.
DISKS = "(disks)"
XML = "(xml)"
_SECTOR = 2048
# Where ISO 9660 has its primary volume descriptor.
_VOLUME = 16 * _SECTOR
_LARGEST_SEED = 8 * 2**20
# A password's hash as crypt(3) writes it: MD5, bcrypt, SHA-256, SHA-512, scrypt or yescrypt.
_PASSWORD_HASH = re.compile(r"\$(?:[1567]|2[abxy]?|g?y)\$[\w./=$]+\$[\w./]{22,}")


class Origin(TypedDict):
    """What a guest was created from. The last three keys are None where the domain is absent or does not show them."""

    # The size that the guest sees, of the disk at the place where we make one. 0 where there is none.
    disk_kib: int
    # The file that the disk is an overlay on, if it is one.
    backing_file: str
    # The digest of each file in its seed. Empty where it has none.
    seed: list[str]
    # The same digests, made by `digest_without_passwords`.
    seed_without_passwords: list[str]
    # The seed was made by a release that refuses edits to it.
    seed_is_binding: bool
    xml_digest: str | None
    uefi: bool | None
    # In the terms of an entry's `nics`, with the `address` of a device that is passed through.
    nics: list[dict[str, Any]] | None


def digest(content: str | bytes) -> str:
    return hashlib.sha256(content if isinstance(content, bytes) else content.encode(errors="replace")).hexdigest()


def digest_without_passwords(text: str) -> str:
    """Return a digest of a text that stays the same when its passwords are hashed with another salt."""
    return digest(_PASSWORD_HASH.sub("$", text))


def xml_digest(text: str) -> str:
    """Return a digest of a domain's XML that stays the same when only its layout or line ends change."""
    return digest("".join(str(Document(text)).split()))


def read_origin(host: Host, name: str, document: Document | None, xml: str | None) -> Origin:
    """Read what a guest was created from out of its disk, its cloud-init seed and its definition."""
    disk, seed = disk_paths(name)
    disk_kib, backing_file = qcow2_of(host, disk)
    image = _read_first_bytes(host, seed, _LARGEST_SEED)
    files = list(_files_in_iso(image))
    return Origin(
        disk_kib=disk_kib,
        backing_file=backing_file.removeprefix(host.root),
        seed=[digest(content) for content in files],
        seed_without_passwords=[digest_without_passwords(content.decode(errors="replace")) for content in files],
        seed_is_binding=SEED_PUBLISHER.upper().encode() in image[_VOLUME : _VOLUME + _SECTOR].upper(),
        xml_digest=xml,
        uefi=bool(document.find("os[firmware=efi]") or document.find("os/loader[type=pflash]")) if document else None,
        nics=list(_describe_nics(document)) if document else None,
    )


def _read_first_bytes(host: Host, path: str, limit: int) -> bytes:
    with suppress(PermissionError):
        return host.read_bytes(path, limit) or b""
    return b""


def qcow2_of(host: Host, path: str) -> tuple[int, str]:
    """Return a qcow2 image's size in KiB and its backing file. A `qemu-img` for each guest would slow every run."""
    header = _read_first_bytes(host, path, 4096)
    if len(header) < 32 or not header.startswith(b"QFI\xfb"):
        return 0, ""
    start, length, size = struct.unpack_from(">QI4xQ", header, 8)
    return size // 1024, header[start : start + length].decode(errors="replace")


def _files_in_iso(image: bytes) -> Iterator[bytes]:
    """Yield the content of each file in the top folder of an ISO 9660 image."""

    def content(record: bytes) -> bytes:
        sector, length = struct.unpack_from("<I4xI", record, 2)
        return image[sector * _SECTOR : sector * _SECTOR + length]

    if len(image) < _VOLUME + _SECTOR or not image.startswith(b"\x01CD001", _VOLUME):
        return
    records = content(image[_VOLUME + 156 : _VOLUME + 190])
    while len(records) >= 34 and records[0] >= 34:
        is_folder = records[25] & 2
        if not is_folder:
            yield content(records)
        records = records[records[0] :]


def _describe_nics(document: Document) -> Iterator[dict[str, Any]]:
    """Yield a domain's interfaces and passed-through devices, with the keys of `nics` in rt_domains."""
    for node in document.find("devices/interface") + document.find("devices/hostdev"):
        inside = {child.tagName: dict(child.attributes.items()) for child in children(node)}
        source = inside.get("source", {})
        tags = [tag.getAttribute("id") for tag in node.getElementsByTagName("tag")]
        yield {
            "address": host_device(node),
            "bridge": source.get("bridge"),
            "vhost_user": source.get("path"),
            "vhost_user_mode": source.get("mode"),
            "mac": inside.get("mac", {}).get("address"),
            "vlan": int(tags[0]) if tags else 0,
            "queues": int(inside.get("driver", {}).get("queues", 1)),
        }
