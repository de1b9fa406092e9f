"""Build one lab image as root: `python -m lab.build NAME OUTPUT PUBLIC_KEY`. Nothing is mounted."""

import re
import shlex
import sys
import tempfile
from pathlib import Path

from . import bls, board, node
from .layouts import ESP_SECTOR, LAYOUTS
from .places import run, say
from .qemu import accelerator
from .recipes import RECIPES
from .roots import DONE, DPKG_OPTIONS, EARLY_FILES, SHUT_DOWN, boot_once, make_file_system, put

FIRST_BOOT = f"""#!/bin/sh
export PATH=/usr/sbin:/usr/bin
mount -o remount,rw /
(
    set -e
    mkswap -L swap /dev/vda2
    {{}}
    rm /firstboot
    echo {DONE}
)
{SHUT_DOWN}"""


def bootstrap(recipe, work):
    root, early = work / "root", work / "early"
    put(early, EARLY_FILES)
    hooks = [f'--essential-hook=cp -r {shlex.quote(str(early))}/. "$1"']
    if recipe.offered:
        hooks += [
            '--customize-hook=mkdir -p "$1/srv/repo/partial"',
            '--customize-hook=chroot "$1" apt-get install -y --download-only -o Dir::Cache::archives=/srv/repo '
            + recipe.offered,
        ]
    if recipe.downloads:
        hooks.append(f'--customize-hook=chroot "$1" sh -ec {shlex.quote(recipe.downloads)}')
    run(
        "mmdebstrap",
        "--mode=root",
        "--variant=apt",
        "--skip=chroot/mount",
        *DPKG_OPTIONS,
        "--include=" + ",".join(recipe.packages.split()),
        *hooks,
        recipe.suite,
        root,
    )
    return root


def offer_packages(root):
    repository = root / "srv/repo"
    repository.mkdir(exist_ok=True)
    with open(repository / "Packages", "w") as index:
        run("apt-ftparchive", "packages", ".", cwd=repository, stdout=index)
    put(root, {"etc/apt/sources.list": "deb [trusted=yes] file:/srv/repo ./\n", "etc/resolv.conf": ""})


def tsc_khz():
    """An emulated guest calibrates its clock badly on a busy machine, so it is told the builder's rate."""
    return round(float(re.search(r"cpu MHz\s*: (\S+)", Path("/proc/cpuinfo").read_text())[1]) * 1000)


def make_disk(root, work, output, layout):
    disk = work / "disk.raw"
    put(root, {"firstboot": FIRST_BOOT.format(layout.first_boot)})
    run("truncate", "-s", "8G", disk)
    run("sfdisk", "-q", disk, input=layout.partitions, text=True)
    make_file_system(root, disk, offset=1048576, size="7G")
    if layout.has_esp:
        run("mkfs.vfat", "-F", "32", "-s", "1", "--offset", ESP_SECTOR, disk, 256 * 1024)
    say("booting it once to install its loader")
    boot_once(
        Path(output).with_suffix(".console"),
        *["qemu-system-x86_64", *accelerator(), "-M", "q35"],
        *["-kernel", min(root.glob("boot/vmlinuz-*")), "-initrd", min(root.glob("boot/initrd.img-*"))],
        *["-append", "root=/dev/vda1 init=/firstboot console=ttyS0 panic=1 mitigations=off cryptomgr.notests"],
        *["-drive", f"file={disk},format=raw,if=virtio,cache=unsafe"],
    )
    run("mv", disk, output)


def main(name, output, public_key):
    recipe = RECIPES[name]
    with tempfile.TemporaryDirectory(dir="/var/tmp", prefix="quietcore-lab-") as folder:
        work = Path(folder)
        work.chmod(0o755)
        if recipe.firmware == "u-boot":
            board.build(recipe, work, output, public_key)
            return
        root = bootstrap(recipe, work)
        khz = "" if "kvm" in accelerator() else f" tsc_early_khz={tsc_khz()}"
        put(root, {path: text.replace(" tsc_early_khz=@TSC_KHZ@", khz) for path, text in recipe.files.items()})
        put(root, {"etc/lab.pub": public_key})
        run("chroot", root, "sh", "-ec", recipe.script)
        if recipe.firmware == "bls":
            bls.add_grub(root, work)
        if name.startswith("node"):
            node.add_programs(root, work)
        offer_packages(root)
        (root / "usr/sbin/policy-rc.d").unlink(missing_ok=True)
        if name == "container":
            run("tar", "-C", root, "-cf", output, ".")
        else:
            make_disk(root, work, output, LAYOUTS[recipe.firmware])


if __name__ == "__main__":
    main(*sys.argv[1:])
