"""Whether the firmware insists on a signed kernel, and whether a kernel has a signature."""

from __future__ import annotations

import struct
import subprocess
import tarfile
import zlib
from fnmatch import fnmatchcase

from .host import Host
from .kernel import argument_key, live_arguments

_EFI = "/sys/firmware/efi"
_HEADER_BYTES = 8192
# Where the table of certificates is named in a PE image's optional header, by that header's first number.
_CERTIFICATES = {0x10B: 128, 0x20B: 144}
# These read a package from their standard input, and write its files as a tar archive.
_UNPACKERS = {"deb": ("dpkg-deb", "--fsys-tarfile", "/dev/stdin"), "rpm": ("rpm2archive", "-")}


def is_enforced(host: Host) -> bool:
    """Whether Secure Boot is on. RT kernels often lack EFI variables, so an unrequested lockdown counts too."""
    if host.read_bytes(f"{_EFI}/mok-variables/MokSBStateRT") == b"\x01":
        return False
    if variable := host.read_bytes(f"{_EFI}/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c"):
        return variable.endswith(b"\x01")
    is_locked = "[none]" not in (host.value("/sys/kernel/security/lockdown") or "[none]")
    return host.exists(_EFI) and is_locked and "lockdown" not in map(argument_key, live_arguments(host))


def _has_signature(start: bytes) -> bool:
    """Whether a kernel image's first bytes show a Secure Boot signature. Its key may still be untrusted."""
    image = zlib.decompressobj(wbits=31).decompress(start) if start.startswith(b"\x1f\x8b") else start
    try:
        (header,) = struct.unpack_from("<I", image, 0x3C)
        mark, kind = struct.unpack_from("<4s20xH", image, header)
        (size,) = struct.unpack_from("<4xI", image, header + 24 + _CERTIFICATES[kind])
    except (struct.error, KeyError):
        return False
    return bool(mark == b"PE\0\0" and size)


def is_signed(host: Host, release: str) -> bool:
    return _has_signature(host.read_bytes(f"/boot/vmlinuz-{release}", _HEADER_BYTES) or b"")


def holds_unsigned_kernel(host: Host, package: str) -> bool:
    """Whether a package's name or file shows an unsigned kernel. An unreadable one is judged once installed."""
    if not package.startswith("/"):
        return "unsigned" in package
    command, *words = _UNPACKERS[package.rpartition(".")[2]]
    if not (program := host.which(command)):
        return False
    with open(host.path(package), "rb") as file:
        unpacker = subprocess.Popen([program, *words], stdin=file, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    with unpacker:
        try:
            with tarfile.open(fileobj=unpacker.stdout, mode="r|*") as archive:
                kernels = (one for one in archive if one.isfile() and one.size and fnmatchcase(one.name, "*/vmlinuz*"))
                images = filter(None, map(archive.extractfile, (one for one in kernels if ".hmac" not in one.name)))
                return any(not _has_signature(image.read(_HEADER_BYTES)) for image in images)
        except tarfile.TarError:
            return False
