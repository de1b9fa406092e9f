"""What each lab image holds."""

import sys
from dataclasses import dataclass, field, replace
from pathlib import Path

from . import bls, node, server


@dataclass(frozen=True)
class Recipe:
    packages: str
    files: dict = field(default_factory=dict)
    script: str = ""
    # Packages that are not installed, but wait in a file: repository for a test to install.
    offered: str = ""
    suite: str = "bookworm"
    # How it boots: one of the LAYOUTS in layouts.py, or "u-boot" on an arm64 board.
    firmware: str = "bios"
    # Commands that run in the new root while it can still download.
    downloads: str = ""


UNWANTED_DOCS = [f"/usr/share/{name}/*" for name in ("doc", "man", "info", "locale")]
# Unpacking and indexing drivers for absent hardware is most of an emulated kernel install.
_UNWANTED_FOLDERS = (
    "sound drivers/gpu drivers/media drivers/net/wireless drivers/net/ethernet drivers/net/usb drivers/usb "
    "drivers/infiniband drivers/staging drivers/iio drivers/hwmon drivers/comedi drivers/hid drivers/isdn "
    "drivers/bluetooth drivers/platform drivers/input drivers/scsi drivers/mtd net/wireless "
    "net/mac80211 net/bluetooth net/sunrpc fs/xfs fs/btrfs fs/ocfs2 fs/nfs fs/nfsd fs/smb fs/ceph fs/f2fs"
)
UNWANTED_DRIVERS = [f"*/lib/modules/*/kernel/{folder}/*" for folder in _UNWANTED_FOLDERS.split()]

SYSTEM = (
    "systemd-sysv udev dbus kmod procps iproute2 openssh-server sudo python3 initramfs-tools zstd grub-pc e2fsprogs "
    "apparmor "
)
NETWORK = "[Match]\nMACAddress=52:54:00:12:34:56\n[Network]\nAddress=10.0.2.15/24\nLinkLocalAddressing=no\n"
ARGUMENTS = "net.ifnames=0 mitigations=off cryptomgr.notests"
FILES = {
    "etc/fstab": "LABEL=root / ext4 defaults,noatime 0 0\nLABEL=swap none swap sw,nofail 0 0\n",
    "etc/hostname": "lab\n",
    "etc/hosts": "127.0.0.1 localhost lab\n",
    "etc/systemd/network/10-lab.network": NETWORK,
    "etc/sudoers.d/lab": "lab ALL=(ALL) NOPASSWD: ALL\nDefaults !fqdn\n",
    "etc/ssh/sshd_config.d/lab.conf": "UseDNS no\nKexAlgorithms curve25519-sha256\nLoginGraceTime 600\n",
    "etc/default/grub": (
        "GRUB_DEFAULT=0\nGRUB_TIMEOUT=0\nGRUB_DISTRIBUTOR=Debian\nGRUB_TERMINAL=serial\n"
        'GRUB_CMDLINE_LINUX_DEFAULT="loglevel=6"\n'
        f'GRUB_CMDLINE_LINUX="console=ttyS0,115200 {ARGUMENTS} norandmaps tsc_early_khz=@TSC_KHZ@"\n'
    ),
}
WITHOUT_GRUB = {path: text for path, text in FILES.items() if "grub" not in path}
SCRIPT = """
useradd -m -s /bin/sh -p '*' lab
install -d -o lab -m 700 /home/lab/.ssh
install -o lab -m 600 /etc/lab.pub /home/lab/.ssh/authorized_keys
systemctl enable systemd-networkd
systemctl mask systemd-networkd-wait-online apt-daily.timer apt-daily-upgrade.timer e2scrub_reap e2scrub_all.timer \
    fstrim.timer dpkg-db-backup.timer getty-static getty@tty1 serial-getty@ttyS0
"""

# The init of a trimmed guest: sshd and nothing else.
TRIMMED_INIT = """#!/bin/sh
mount -o remount,rw /
mkdir -p /run/sshd /dev/shm
mount -t tmpfs shm /dev/shm
modprobe virtio_net
ip link set lo up
ip address add 192.0.2.2/24 dev eth0
ip link set eth0 up
exec /usr/sbin/sshd -D -o UsePAM=no
"""

GRUB_PROBE = """#!/bin/sh
# The real one cannot name the device under an overlay file system.
case "$*" in
    *target=device*) echo /dev/vda1 ;;
    *target=fs_uuid*) echo 5e1f0c2a-7d34-4b7e-9c55-0a1b2c3d4e5f ;;
    *target=fs*) echo ext2 ;;
esac
"""

# The ordinary kernel, which sorts below its RT twin and that one's recovery entry.
ORDINARY_FIRST = FILES["etc/default/grub"].replace("GRUB_DEFAULT=0", 'GRUB_DEFAULT="1>2"')
# Debian's TuneD does not ask for the last three, and silently drops plugins without them.
TUNED = "tuned linux-perf python3-linux-procfs tuna"

LIBVIRT = "libvirt-daemon-system libvirt-clients python3-libvirt qemu-system-x86 qemu-utils"
HYPERVISOR = f"{SYSTEM}linux-image-rt-amd64 rt-tests stress-ng {LIBVIRT} virtinst xorriso"
# A machine with a NIC of this address is a nested guest, on its hypervisor's bridge.
GUEST_MAC = "52:54:00:00:03:02"

BOTH_KERNELS = "linux-image-amd64 linux-image-rt-amd64"
ESP = "/dev/vda3 /boot/efi vfat umask=077 0 0\n"
# With the argument lab.hang, an initrd never ends. With lab.slow, it takes longer than an unfed watchdog waits.
HANG = {
    "etc/initramfs-tools/scripts/init-top/hang": """#!/bin/sh
case "$1: $(cat /proc/cmdline) " in
:*" lab.hang "*) echo 'lab: hanging'; sleep 99999 ;;
:*" lab.slow "*) echo 'lab: slow'; sleep 150 ;;
esac
"""
}
NEW_INITRDS = "update-initramfs -u -k all\n"

RECIPES = {
    "container": Recipe(
        "systemd dbus python3 python3-libvirt python3-venv git procps iproute2 util-linux rt-tests irqbalance "
        "grub-common grub2-common libvirt-daemon-system libvirt-clients qemu-system-x86 qemu-utils virtinst xorriso "
        "prometheus u-boot-menu libubootenv-tool u-boot-tools systemd-boot openssh-server openssh-client",
        files={
            "usr/local/lib/grub-probe": GRUB_PROBE,
            "etc/libvirt/qemu.conf": 'remember_owner = 0\ncgroup_controllers = []\nnamespaces = []\nuser = "root"\n'
            'group = "root"\nsecurity_driver = "none"\n',
        },
        script="""
dpkg-divert --rename /usr/sbin/grub-probe
install /usr/local/lib/grub-probe /usr/sbin/grub-probe
systemctl disable prometheus libvirt-guests ssh
mkdir -p /boot/grub
rm -rf /boot/extlinux
cp /usr/share/grub/default/grub /etc/default/grub
""",
        # It borrows the clone's ansible-core, so it needs the same Python.
        suite="trixie" if sys.version_info >= (3, 13) else "bookworm",
    ),
    "plain": Recipe(
        SYSTEM + "linux-image-amd64 irqbalance tuned",
        files=FILES,
        script=SCRIPT + "systemctl disable tuned\n",
        offered="linux-image-rt-amd64 rt-tests",
    ),
    "assess": Recipe(
        SYSTEM + f"linux-image-rt-amd64 irqbalance rt-tests {TUNED}",
        files=FILES,
        script=SCRIPT + "systemctl disable tuned\n",
    ),
    # dpdk-dev has testpmd, the other end of a vhost-user socket.
    "hypervisor": Recipe(f"{HYPERVISOR} ovmf dpdk-dev", files=FILES, script=SCRIPT),
    "server": Recipe(
        f"{SYSTEM}{BOTH_KERNELS} rt-tests stress-ng {LIBVIRT} {server.PACKAGES}",
        files={
            **{path: text for path, text in FILES.items() if "systemd/network" not in path},
            "etc/default/grub": ORDINARY_FIRST.replace("net.ifnames=0 ", ""),
            **server.FILES,
        },
        script=SCRIPT.replace("systemctl enable systemd-networkd\n", "") + server.SCRIPT,
    ),
    "measure": Recipe(
        SYSTEM + "linux-image-rt-amd64 linux-headers-rt-amd64 make rt-tests stress-ng rtla trace-cmd lttng-tools",
        files=FILES,
        # DKMS needs /proc, which the build never mounts, so LTTng's modules are built directly.
        script=SCRIPT
        + """
dpkg-deb -x /srv/repo/lttng-modules-dkms_*.deb /tmp/lttng
release=$(ls /lib/modules)
# Some probes no longer compile against Debian's kernel, so all but those that the test needs are left empty.
for probe in $(ls /tmp/lttng/usr/src/*/src/probes/lttng-probe-*.c | grep -vE -- '-(sched|irq|statedump|user).c'); do
    printf '#include <linux/module.h>\\nMODULE_LICENSE("GPL");\\n' > $probe
done
make -s -j2 -C /tmp/lttng/usr/src/lttng-modules-* KERNELDIR=/lib/modules/$release/build modules
mkdir /lib/modules/$release/extra
find /tmp/lttng -name '*.ko' -exec strip -g {} + -exec cp -t /lib/modules/$release/extra {} +
depmod $release
rm -r /tmp/lttng
systemctl disable lttng-sessiond
""",
        offered="lttng-modules-dkms",
    ),
    "network": Recipe(
        SYSTEM + "linux-image-amd64 linux-image-rt-amd64 rt-tests stress-ng sockperf iperf3 nftables ethtool",
        files={
            **FILES,
            "etc/default/grub": ORDINARY_FIRST,
            **{
                f"etc/systemd/network/20-end{end}.network": f"[Match]\nMACAddress=52:54:00:00:02:0{end}\n"
                f"[Network]\nAddress=192.0.2.{end}/24\nLinkLocalAddressing=no\n"
                for end in (1, 2)
            },
            "etc/systemd/network/30-rest.network": "[Match]\nDriver=vmxnet3\n[Network]\nLinkLocalAddressing=no\n",
        },
        # Loaded first, the NIC that SSH uses is always eth0.
        script=SCRIPT + "echo virtio_net >> /etc/initramfs-tools/modules; update-initramfs -u -k all\n",
    ),
    "noise": Recipe(
        SYSTEM + "linux-image-rt-amd64 rt-tests libpam-systemd iputils-ping libvirt-daemon-system libvirt-clients "
        f"python3-libvirt qemu-system-x86 qemu-utils {TUNED}",
        files=FILES,
        script=SCRIPT + "systemctl disable tuned\n",
    ),
    "counted": Recipe(
        SYSTEM + f"linux-image-amd64 linux-image-rt-amd64 irqbalance rt-tests stress-ng {TUNED}",
        # A counted clock calibrates well by itself.
        files={
            **FILES,
            "etc/default/grub": ORDINARY_FIRST.replace(" tsc_early_khz=@TSC_KHZ@", ""),
            "etc/systemd/network/20-guest.network": f"[Match]\nMACAddress={GUEST_MAC}\n"
            "[Network]\nAddress=192.0.2.2/24\nLinkLocalAddressing=no\n",
        },
        script=SCRIPT + "systemctl disable tuned\n",
    ),
    "trial": Recipe(
        SYSTEM + BOTH_KERNELS, files={**FILES, **HANG, "etc/default/grub": ORDINARY_FIRST}, script=SCRIPT + NEW_INITRDS
    ),
    "uefi": Recipe(
        SYSTEM.replace("grub-pc", "systemd-boot") + BOTH_KERNELS,
        files={
            **WITHOUT_GRUB,
            **HANG,
            "etc/fstab": FILES["etc/fstab"] + ESP,
            "etc/kernel/cmdline": f"root=LABEL=root ro console=ttyS0 {ARGUMENTS} tsc_early_khz=@TSC_KHZ@ loglevel=6\n",
        },
        script=SCRIPT + NEW_INITRDS + "systemd-machine-id-setup; mkdir /boot/efi\n",
        firmware="uefi",
    ),
    "secure": Recipe(
        SYSTEM.replace("grub-pc", "grub-efi-amd64 grub-efi-amd64-signed shim-signed lvm2") + BOTH_KERNELS,
        files={
            **FILES,
            "etc/fstab": FILES["etc/fstab"]
            + "/dev/mapper/lab-boot /boot ext4 x-systemd.device-timeout=600 0 0\n"
            + ESP,
            "etc/default/grub": ORDINARY_FIRST.replace("GRUB_TERMINAL=serial", "GRUB_TERMINAL=console"),
        },
        script=SCRIPT + "mkdir -p /boot/efi\n",
        firmware="secure",
    ),
    "bls": Recipe(
        SYSTEM.replace("initramfs-tools", "initramfs-tools-core").replace("grub-pc", "grub2-common") + bls.PACKAGES,
        files={
            **WITHOUT_GRUB,
            **bls.files(f"root=LABEL=root ro console=ttyS0 {ARGUMENTS} tsc_early_khz=@TSC_KHZ@ loglevel=6"),
            "etc/fstab": FILES["etc/fstab"] + "LABEL=boot /boot ext4 defaults 0 0\n",
        },
        script=SCRIPT + bls.SCRIPT,
        firmware="bls",
        downloads=bls.DOWNLOADS,
    ),
    "board": Recipe(
        SYSTEM.replace("grub-pc", "u-boot-menu") + "linux-image-rt-arm64 libubootenv-tool rt-tests busybox",
        files={
            **WITHOUT_GRUB,
            "etc/fstab": "LABEL=root / ext4 defaults,noatime 0 0\n",
            "etc/default/u-boot": f'U_BOOT_TIMEOUT=10\nU_BOOT_PARAMETERS="ro console=ttyAMA0 {ARGUMENTS}"\n',
            "etc/fw_env.config": "/dev/vda 0x100000 0x40000\n",
        },
        script=SCRIPT + "systemctl mask serial-getty@ttyAMA0\n",
        firmware="u-boot",
    ),
    "guest": Recipe(
        SYSTEM + "linux-image-rt-amd64 rt-tests cloud-init netplan.io",
        files={
            **FILES,
            "etc/fstab": "LABEL=root / ext4 defaults,noatime 0 0\n",
            "etc/systemd/network/10-lab.network": "",
            "etc/cloud/cloud.cfg.d/99-lab.cfg": "datasource_list: [NoCloud, None]\n",
            "usr/local/sbin/trimmed-init": TRIMMED_INIT,
        },
        script=SCRIPT + "chmod +x /usr/local/sbin/trimmed-init\n",
    ),
}
RECIPES["plain-13"] = replace(RECIPES["plain"], suite="trixie")
RECIPES["counted-13"] = replace(RECIPES["counted"], suite="trixie")
RECIPES["counted-hypervisor"] = replace(
    RECIPES["counted"],
    packages=f"{RECIPES['counted'].packages} {LIBVIRT} virtinst xorriso",
    files={
        **RECIPES["counted"].files,
        "etc/systemd/network/br0.netdev": "[NetDev]\nName=br0\nKind=bridge\n",
        "etc/systemd/network/br0.network": "[Match]\nName=br0\n"
        "[Network]\nAddress=192.0.2.1/24\nConfigureWithoutCarrier=yes\nLinkLocalAddressing=no\n",
    },
)
# The hypervisor's second igb port is the far end of the first one's cable, on VLAN 100.
RECIPES["sriov"] = Recipe(
    f"{HYPERVISOR} iputils-ping nftables ethtool",
    files={
        **FILES,
        "etc/systemd/network/far.netdev": "[NetDev]\nName=far\nKind=vlan\n[VLAN]\nId=100\n",
        "etc/systemd/network/far.network": "[Match]\nName=far\n"
        "[Network]\nAddress=192.0.2.1/24\nLinkLocalAddressing=no\n",
        "etc/systemd/network/20-port.network": "[Match]\nMACAddress=52:54:00:00:04:02\nDriver=igb\n"
        "[Network]\nVLAN=far\nLinkLocalAddressing=no\n",
    },
    script=SCRIPT + "echo virtio_net >> /etc/initramfs-tools/modules; update-initramfs -u -k all\n",
)
# A nested guest that boots many times, so it has no cloud-init.
RECIPES["lean-guest"] = Recipe(
    SYSTEM + "linux-image-rt-amd64 rt-tests chrony",
    files={
        **FILES,
        "etc/default/grub": FILES["etc/default/grub"].replace(ARGUMENTS, f"{ARGUMENTS} pci=noearly iommu=off"),
        "etc/systemd/network/10-lab.network": "[Match]\nDriver=igbvf virtio_net\n"
        "[Network]\nAddress=192.0.2.2/24\nLinkLocalAddressing=no\n",
    },
    # Without evdev it would not see its power button.
    script=SCRIPT + "sed -i /^pool/d /etc/chrony/chrony.conf; echo evdev >> /etc/modules\n",
)
# It boots as Debian, and also makes the BusyBox system that the same kernel then boots.
RECIPES["busybox"] = Recipe(
    SYSTEM + "linux-image-rt-amd64 rt-tests busybox dropbear-bin cpio", files=FILES, script=SCRIPT
)


def _isolating(cpus):
    """Return /etc/default/grub for a machine that isolates these CPUs with no tuning, and trusts its clock."""
    isolation = f"isolcpus=managed_irq,domain,{cpus} nohz_full={cpus} rcu_nocbs={cpus} irqaffinity=0 tsc=reliable"
    return FILES["etc/default/grub"].replace(ARGUMENTS, f"{ARGUMENTS} {isolation}")


# A hypervisor in which faults are planted, some by a module for each of its kernels.
RECIPES["causes"] = Recipe(
    f"{SYSTEM}{BOTH_KERNELS} linux-headers-amd64 linux-headers-rt-amd64 make rt-tests stress-ng rtla {LIBVIRT}",
    files={
        **FILES,
        **{path: text for path, text in RECIPES["counted-hypervisor"].files.items() if "br0" in path},
        "etc/default/grub": _isolating("1-2"),
        "usr/src/lab_fault/lab_fault.c": (Path(__file__).parent / "files/lab_fault.c").read_text(),
        "usr/src/lab_fault/Kbuild": "obj-m := lab_fault.o\n",
    },
    script=SCRIPT
    + """
for release in $(ls /lib/modules); do
    make -s -C /lib/modules/$release/build M=/usr/src/lab_fault modules
    install -D -t /lib/modules/$release/extra /usr/src/lab_fault/lab_fault.ko
    make -s -C /lib/modules/$release/build M=/usr/src/lab_fault clean
    depmod $release
done
systemctl disable libvirtd libvirt-guests
""",
)
RECIPES["causes-guest"] = Recipe(
    SYSTEM + "linux-image-rt-amd64 rt-tests rtla",
    files={
        **RECIPES["lean-guest"].files,
        # Under two layers of emulation, the console's lines and needless drivers take minutes of a boot.
        "etc/default/grub": _isolating("1").replace("loglevel=6", "quiet pci=noearly iommu=off"),
        "etc/modprobe.d/lab.conf": "".join(
            f"blacklist {name}\n" for name in ("ata_piix", "ata_generic", "floppy", "i2c_piix4", "kvm_amd", "ppdev")
        ),
    },
    script=SCRIPT,
    suite="trixie",
)
RECIPES["causes-13"] = replace(RECIPES["causes"], suite="trixie")
RECIPES["node"] = Recipe(
    f"{SYSTEM}linux-image-rt-amd64 rt-tests {node.PACKAGES}", files={**FILES, **node.FILES}, script=SCRIPT + node.SCRIPT
)
RECIPES["node-13"] = replace(
    RECIPES["node"],
    packages=f"{RECIPES['node'].packages} docker.io docker-cli podman crun",
    script=f"{RECIPES['node'].script}systemctl disable docker.service docker.socket\n",
    suite="trixie",
)
