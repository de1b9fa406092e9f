"""The root file system of an image, before it is put on a disk."""

import subprocess
import sys

from .places import run
from .recipes import UNWANTED_DOCS, UNWANTED_DRIVERS

EARLY_FILES = {
    "etc/initramfs-tools/conf.d/lab": "MODULES=list\nRESUME=none\nCOMPRESSLEVEL=1\n",
    "usr/share/initramfs-tools/modules.d/lab": "virtio_pci\nvirtio_blk\next4\n",
    "usr/sbin/policy-rc.d": "#!/bin/sh\nexit 101\n",
}
DPKG_OPTIONS = [
    "--dpkgopt=force-unsafe-io",
    *(f"--dpkgopt=path-exclude={pattern}" for pattern in UNWANTED_DOCS + UNWANTED_DRIVERS),
    "--dpkgopt=path-include=*/kernel/drivers/net/ethernet/intel/igb*",
    "--dpkgopt=path-include=*/kernel/drivers/input/evdev*",
]
# `mount -o remount,ro /` fails as busy.
SHUT_DOWN = "sync\necho u > /proc/sysrq-trigger\nsleep 2\necho b > /proc/sysrq-trigger\n"
DONE = "FIRST-BOOT-DONE"


def put(root, files):
    for name, text in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        if text.startswith("#!"):
            path.chmod(0o755)


def boot_once(log, *argv):
    """The console goes into a file beside the image."""
    with open(log, "w") as console:
        options = ["-m", "1024", "-nographic", "-no-reboot", "-nic", "none"]
        run(*argv, *options, stdin=subprocess.DEVNULL, stdout=console, timeout=7200)
    if DONE not in log.read_text(errors="replace"):
        sys.exit(f"The first boot failed: see {log}")


def make_file_system(root, disk, offset, size):
    """Without the two features that Debian 13's mke2fs adds: with an orphan file, no boot follows the first one."""
    features = "^orphan_file,^metadata_csum_seed"
    run("mke2fs", "-q", "-t", "ext4", "-O", features, "-L", "root", "-E", f"offset={offset}", "-d", root, disk, size)
