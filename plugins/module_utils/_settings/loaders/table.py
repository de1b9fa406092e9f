"""The supported boot loaders, as far as they can be known without loading their code."""

from __future__ import annotations

from typing import NamedTuple

ESP_MOUNTS = ("/efi", "/boot/efi", "/boot")
SYSTEMD_BOOT_MARKS = ("EFI/systemd", "loader/loader.conf")
EXTLINUX_MENUS = ("/boot/extlinux/extlinux.conf", "/boot/firmware/extlinux/extlinux.conf", "/extlinux/extlinux.conf")
PI_FOLDERS = ("/boot/firmware", "/boot")
PI_MARKS = ("cmdline.txt", "config.txt")
U_BOOT_ENV = "u-boot-env"


class LoaderRow(NamedTuple):
    module: str
    class_name: str
    # One of these paths exists wherever the loader is present.
    signs: tuple[str, ...]
    # Its menu has an entry for each installed kernel.
    lists_kernels: bool = False


def _paths(folders: tuple[str, ...], names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(f"{folder}/{name}" for folder in folders for name in names)


LOADERS = {
    "grub": LoaderRow("grub", "Grub", ("/boot/grub",), lists_kernels=True),
    "bls": LoaderRow("bls", "Bls", ("/boot/grub2",), lists_kernels=True),
    "systemd-boot": LoaderRow(
        "systemd_boot", "SystemdBoot", _paths(ESP_MOUNTS, SYSTEMD_BOOT_MARKS), lists_kernels=True
    ),
    "u-boot-menu": LoaderRow("u_boot_menu", "UBootMenu", EXTLINUX_MENUS, lists_kernels=True),
    "extlinux": LoaderRow("extlinux", "Extlinux", EXTLINUX_MENUS),
    "raspberry-pi": LoaderRow("raspberry_pi", "RaspberryPi", _paths(PI_FOLDERS, PI_MARKS)),
    # No file shows this loader: the user names a variable.
    U_BOOT_ENV: LoaderRow("u_boot_env", "UBootEnv", ()),
}
