"""An arm64 board that boots through U-Boot. Its packages are set up inside the board, so no binfmt_misc is needed."""

import shutil
import subprocess
from pathlib import Path

from .places import run, say
from .recipes import ARGUMENTS
from .roots import DONE, DPKG_OPTIONS, EARLY_FILES, SHUT_DOWN, boot_once, make_file_system, put

QEMU = ["qemu-system-aarch64", "-accel", "tcg,thread=multi", "-M", "virt", "-cpu", "cortex-a53"]
# Linux has no driver for the flash, so the environment there only imports one from the gap before the partition.
FLASH_ENVIRONMENT = """bootdelay=0
bootcmd=virtio scan; virtio dev 0; virtio read 0x40200000 0x800 0x200; env import -c 0x40200000 0x40000; \
run setargs_mmc boot_normal
"""
DISK_ENVIRONMENT = f"""console=ttyAMA0
mmc_root=LABEL=root
kernel_addr_r=0x40400000
ramdisk_addr_r=0x44000000
setargs_mmc=setenv bootargs console=${{console}} root=${{mmc_root}} ro {ARGUMENTS}
boot_normal=load virtio 0:1 ${{kernel_addr_r}} /vmlinuz; load virtio 0:1 ${{ramdisk_addr_r}} /initrd.img; \
booti ${{kernel_addr_r}} ${{ramdisk_addr_r}}:${{filesize}} ${{fdtcontroladdr}}
"""
INIT = """#!/bin/busybox sh
for module in /modules/*; do /bin/busybox insmod $module; done
/bin/busybox mkdir -p /dev /root
/bin/busybox mount -t devtmpfs dev /dev
/bin/busybox sleep 2
/bin/busybox mount -t ext4 /dev/vda1 /root
exec /bin/busybox switch_root /root /firstboot
"""
FIRST_BOOT = f"""#!/bin/sh
export PATH=/usr/sbin:/usr/bin DEBIAN_FRONTEND=noninteractive
mount -t proc proc /proc; mount -t sysfs sys /sys; mount -t devtmpfs dev /dev; mount -t tmpfs run /run
(
    set -e
    cp /usr/share/base-passwd/passwd.master /etc/passwd
    cp /usr/share/base-passwd/group.master /etc/group
    ln -s mawk /usr/bin/awk
    cd /debs
    dpkg="dpkg --force-depends --force-confold"
    for name in base-passwd base-files dpkg libc6 perl-base mawk debconf; do $dpkg -i ${{name}}_*.deb; done
    $dpkg --unpack *.deb
    $dpkg --configure -a
    cp -r /late/. /
    sh -e /script
    u-boot-update
    rm -r /debs /late /script /firstboot /usr/sbin/policy-rc.d
    echo {DONE}
)
{SHUT_DOWN}"""


def environment(text, path):
    run("mkenvimage", "-s", "0x40000", "-o", path, "-", input=text, text=True)


def flash(stem, by_environment):
    """QEMU's options for U-Boot and its environment. With a blank one, it looks for extlinux.conf."""
    loader, variables = Path(f"{stem}.u-boot"), Path(f"{stem}.variables")
    shutil.copy("/usr/lib/u-boot/qemu_arm64/u-boot.bin", loader)
    variables.write_bytes(b"")
    if by_environment:
        environment(FLASH_ENVIRONMENT, variables)
    run("truncate", "-s", "64M", loader, variables)
    return [word for path in (loader, variables) for word in ("-drive", f"if=pflash,format=raw,file={path}")]


def extract(recipe, root):
    run(
        *["mmdebstrap", "--mode=root", "--variant=extract", "--arch=arm64", "--skip=check/qemu,chroot/mount"],
        *DPKG_OPTIONS,
        "--include=?essential",
        "--include=usr-is-merged,mawk," + ",".join(recipe.packages.split()),
        '--setup-hook=cd "$1"; for d in bin sbin lib; do mkdir -p usr/$d; ln -s usr/$d $d; done',
        '--extract-hook=cd "$1"; mkdir debs; cp var/cache/apt/archives/*.deb debs',
        recipe.suite,
        root,
    )


def first_initrd(root, work):
    """Just enough to mount the disk."""
    tree, (release,) = work / "initrd", (path.name for path in root.glob("usr/lib/modules/*"))
    run("depmod", "-b", root, release)
    wanted = ["virtio_pci", "virtio_blk", "crc32c_generic", "ext4"]
    lines = run("modprobe", "-d", root, "-S", release, "-a", "--show-depends", *wanted, capture_output=True, text=True)
    modules = dict.fromkeys(line.split()[1] for line in lines.stdout.splitlines() if line.startswith("insmod"))
    libraries = ("ld-linux-aarch64.so.1", "libc.so.6", "libresolv.so.2")
    files = {f"modules/{number:02}.ko": module for number, module in enumerate(modules)}
    files |= {f"lib/{name}": root / "usr/lib/aarch64-linux-gnu" / name for name in libraries}
    for name, source in {**files, "bin/busybox": root / "usr/bin/busybox"}.items():
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, tree / name)
    put(tree, {"init": INIT})
    subprocess.run("find . | cpio --quiet -o -H newc > ../initrd.cpio", shell=True, cwd=tree, check=True)
    return work / "initrd.cpio"


def build(recipe, work, output, public_key):
    root, disk = work / "root", work / "disk.raw"
    extract(recipe, root)
    put(root, {**EARLY_FILES, "firstboot": FIRST_BOOT, "script": recipe.script, "etc/lab.pub": public_key})
    put(root, {"etc/fstab": recipe.files["etc/fstab"], "var/lib/dpkg/status": ""})
    put(root / "late", recipe.files)
    initrd = first_initrd(root, work)
    run("truncate", "-s", "3G", disk)
    run("sfdisk", "-q", disk, input="start=8192,type=83,bootable\n", text=True)
    make_file_system(root, disk, offset=4194304, size="2G")
    environment(DISK_ENVIRONMENT, work / "environment")
    run("dd", f"if={work / 'environment'}", f"of={disk}", "bs=1M", "seek=1", "conv=notrunc")
    say("booting it once to set its packages up, which can take 20 minutes")
    boot_once(
        Path(output).with_suffix(".console"),
        *[*QEMU, "-kernel", min(root.glob("boot/vmlinuz-*")), "-initrd", initrd],
        *[
            "-append",
            f"console=ttyAMA0 panic=1 {ARGUMENTS}",
            "-drive",
            f"file={disk},format=raw,if=virtio,cache=unsafe",
        ],
    )
    run("mv", disk, output)
