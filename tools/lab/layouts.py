"""The disks of the lab's PCs: their partitions, and what their first boot does to install a loader."""

from typing import NamedTuple

from . import bls

ESP_SECTOR = 15206400


class Layout(NamedTuple):
    partitions: str
    first_boot: str
    has_esp: bool = False


_MBR = "start=2048,size=7G,type=83,bootable\nsize=256M,type=82\n"
_GPT = f"label: gpt\nstart=2048,size=7G,type=L\nsize=256M,type=S\nstart={ESP_SECTOR},size=256M,type=U\n"

LAYOUTS = {
    "bios": Layout(_MBR, "grub-install /dev/vda; update-grub"),
    # systemd-boot, with the ordinary kernel as the default.
    "uefi": Layout(
        _GPT,
        """export SYSTEMD_RELAX_ESP_CHECKS=1
    mount /boot/efi
    bootctl install --no-variables
    for release in $(ls /lib/modules); do kernel-install add $release /boot/vmlinuz-$release; done
    echo default $(ls /boot/efi/loader/entries | grep -v -- -rt-) > /boot/efi/loader/loader.conf
    umount /boot/efi""",
        has_esp=True,
    ),
    # The signed shim and GRUB, with /boot on LVM.
    "secure": Layout(
        _GPT + "size=400M,type=V\n",
        """export DM_DISABLE_UDEV=1
    modprobe dm_mod
    vgcreate lab /dev/vda4
    lvcreate --yes --zero n --extents 100%FREE --name boot lab
    mkfs.ext4 -q -d /boot /dev/mapper/lab-boot
    rm -r /boot/*
    mount /boot
    mount /boot/efi
    grub-install --target=x86_64-efi --uefi-secure-boot --force-extra-removable --no-nvram
    update-grub
    umount /boot/efi /boot""",
        has_esp=True,
    ),
    "bls": Layout(_MBR + "size=700M,type=83\n", bls.FIRST_BOOT),
}
