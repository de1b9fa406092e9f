"""A machine in the shape of RHEL, made of Debian's programs. It is not RHEL, and has no SELinux policy.

It has upstream's GRUB reading entry files, dracut, kernel-install, dnf and rpm. Its RPMs hold Debian's kernels.
"""

from .places import run

PACKAGES = "dracut-core dnf rpm createrepo-c cpio xz-utils"
# The ordinary kernel, and the two newest RT kernels.
DOWNLOADS = r"""mkdir /srv/debs; cd /srv/debs
names() { apt-cache pkgnames linux-image- | grep -E "^linux-image-[0-9.]+-[0-9]+-$1$" | sort -V; }
apt-get download $(names amd64 | tail -1) $(names rt-amd64 | tail -2)"""

_SPEC = """Name: %{kind}
Version: %{linux}
Release: %{abi}
Summary: A kernel for the lab
License: GPLv2
Provides: installonlypkg(kernel)
Requires: %{kind}-core = %{version}-%{release}
%global __os_install_post %{nil}
%global _build_id_links none
%global _binary_payload w0.ufdio
%description
%package core
Summary: Its image and modules
Provides: installonlypkg(kernel)
AutoReqProv: no
%description core
%install
mkdir -p %{buildroot}/usr/lib/modules
cp -a /srv/trees/%{uname} %{buildroot}/usr/lib/modules/
%posttrans core -p <lua>
os.execute("PATH=/usr/sbin:/usr/bin kernel-install add %{uname} /lib/modules/%{uname}/vmlinuz")
%preun core -p <lua>
os.execute("PATH=/usr/sbin:/usr/bin kernel-install remove %{uname}")
%files
%files core
/usr/lib/modules/%{uname}
"""
# What Red Hat's plugins of kernel-install do, in their order.
_ENTRY_PLUGIN = """#!/bin/sh
entry=/boot/loader/entries/$(cat /etc/machine-id)-$2.conf
if [ "$1" = remove ]; then rm -f "$entry" "/boot/vmlinuz-$2" "/boot/config-$2" "/boot/initramfs-$2.img"; exit; fi
cp "/lib/modules/$2/vmlinuz" "/boot/vmlinuz-$2"
cp "/lib/modules/$2/config" "/boot/config-$2"
printf '%s\\n' "title Linux ($2)" "version $2" "linux /vmlinuz-$2" "initrd /initramfs-$2.img" \\
    "options $(cat /etc/kernel/cmdline) \\$tuned_params" > "$entry"
. /etc/sysconfig/kernel
if [ "$UPDATEDEFAULT" = yes ]; then grub2-editenv /boot/grub2/grubenv set "saved_entry=$(basename "$entry" .conf)"; fi
dracut --force "/boot/initramfs-$2.img" "$2"
"""
_GRUB_CONFIG = """load_env
if [ "${next_entry}" ]; then
  set default="${next_entry}"
  set next_entry=
  save_env next_entry
  set boot_once=true
else
  set default="${saved_entry}"
fi
function load_video {
  true
}
serial --speed=115200
terminal_output serial
set timeout=0
insmod blsuki
blscfg
if [ -f "${prefix}/custom.cfg" ]; then source "${prefix}/custom.cfg"; fi
"""
# The name of each entry begins with this. Upstream's GRUB takes a saved_entry that begins with a digit for a position.
_MACHINE_ID = "ab" * 16
_REPOSITORY = "[rt]\nname=Real time\nbaseurl=file:///srv/rt\nenabled=0\ngpgcheck=0\nmetadata_expire=0\n"
_MODULES = "virtio_pci virtio_blk virtio_net virtio_rng ext4 crc32c_generic i6300esb dummy autofs4 binfmt_misc"


def files(line):
    return {
        "srv/kernel.spec": _SPEC,
        "srv/grub.cfg": _GRUB_CONFIG,
        "etc/yum.repos.d/rt.repo": _REPOSITORY,
        "etc/rpm/macros": "%_dbpath /var/lib/rpm\n",
        "etc/kernel/cmdline": f"{line}\n",
        "etc/kernel/install.d/20-grub.install": _ENTRY_PLUGIN,
        "etc/default/grub": f'GRUB_DEFAULT=saved\nGRUB_CMDLINE_LINUX="{line}"\nGRUB_ENABLE_BLSCFG=true\n',
        "etc/sysconfig/kernel": "UPDATEDEFAULT=yes\n",
        "etc/selinux/config": "SELINUX=permissive\n",
        "etc/dracut.conf.d/lab.conf": "compress=cat\ndo_strip=no\ndo_hardlink=no\nearly_microcode=no\nhostonly=no\n"
        'dracutmodules="systemd systemd-initrd dracut-systemd rootfs-block udev-rules fs-lib base"\n'
        'force_drivers=" virtio_pci virtio_blk ext4 crc32c_generic "\n',
    }


# Of each kernel's modules, only those that the machine uses are packed. The newest RT kernel waits in /srv/update.
SCRIPT = f"""
mkdir -p /lib/modules /srv/trees /srv/rt /srv/update /srv/base
for deb in $(ls /srv/debs/*.deb | sort -V); do
    dpkg-deb -x $deb /srv/one
    release=$(ls /srv/one/lib/modules); tree=/srv/trees/$release
    depmod -b /srv/one $release
    modules=$(modprobe -d /srv/one -S $release -a --show-depends {_MODULES} |
        sed -n "s,^insmod .*/$release/,,p" | cut -d " " -f 1 | sort -u)
    mkdir $tree
    (cd /srv/one/lib/modules/$release; cp --parents -t $tree $modules modules.builtin* modules.order)
    cp /srv/one/boot/vmlinuz-* $tree/vmlinuz; cp /srv/one/boot/config-* $tree/config
    cp -r $tree /lib/modules/
    depmod $release
    cp /lib/modules/$release/modules.* $tree
    case $release in
        *-rt-*) kind=kernel-rt; folder=$([ "$(ls /srv/rt)" ] && echo update || echo rt) ;;
        *) kind=kernel; folder=base; cp $tree/vmlinuz /boot/vmlinuz-$release; cp $tree/config /boot/config-$release
           mkinitramfs -o /boot/initrd.img-$release $release ;;
    esac
    rm -r /lib/modules/$release /srv/one
    rpmbuild --quiet -bb -D "kind $kind" -D "uname $release" -D "linux ${{release%%-*}}" \\
        -D "abi $(echo $release | cut -d- -f2)" -D "_rpmdir /srv/$folder" /srv/kernel.spec
done
createrepo_c -q /srv/rt
rm -r /srv/debs /srv/trees /usr/bin/apt-get /usr/sbin/update-grub
for plugin in /usr/lib/kernel/install.d/*; do rm $plugin; done
ln -s grub-editenv /usr/bin/grub2-editenv
rm /etc/os-release; printf 'ID=rocky\\nVERSION_ID=9.0\\nNAME="Shaped like RHEL"\\n' > /etc/os-release
echo {_MACHINE_ID} > /etc/machine-id
"""
FIRST_BOOT = """mkfs.ext4 -q -L boot /dev/vda3
    rm -r /boot/*
    mount /dev/vda3 /boot
    grub-install --directory=/opt/grub /dev/vda
    mv /boot/grub /boot/grub2; ln -s grub2 /boot/grub; cp /srv/grub.cfg /boot/grub2/
    mkdir -p /boot/loader/entries
    rpm --install /srv/base/*/*.rpm
    ls /boot/initramfs-*
    umount /boot"""


def add_grub(root, work):
    """Debian 12's GRUB reads no entry files. That of Debian 14 does."""
    # Its index, which is still checked against its signature, is valid for only a week, and a mirror may lag by more.
    options = ["--quiet", "--mode=root", "--variant=extract", '--aptopt=Acquire::Check-Valid-Until "false"']
    run("mmdebstrap", *options, "--include=grub-pc-bin", "forky", work / "grub")
    run("cp", "-r", work / "grub/usr/lib/grub/i386-pc", root / "opt/grub")
