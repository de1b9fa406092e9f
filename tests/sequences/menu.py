"""The entries that someone at a fake machine's console can choose from."""

import re

from fake import loaders


def _grub_lines(machine):
    # A recovery entry starts none of our units.
    return [f"BOOT_IMAGE={line}" for name, line in machine.entries().items() if "recovery" not in name]


def _systemd_boot_lines(machine):
    paths = sorted(machine.root.glob("boot/efi/loader/entries/*.conf"))
    entries = (loaders._keys(path) for path in paths if "quietcore" not in path.name)
    return [f"{keys['linux']} {keys['options']}" for keys in entries]


def lines(machine):
    """Return the kernel and the arguments of each of the distribution's own entries."""
    return list(dict.fromkeys((_grub_lines if "boot/grub" in machine else _systemd_boot_lines)(machine)))


def show(machine):
    """Do what the loader does before its menu appears. GRUB uses up a trial's mark then, whatever is chosen."""
    if "boot/grub" in machine:
        machine.next_line(booting=True)


def release_of(line):
    return re.search(r"vmlinuz-(\S+)", line)[1]
