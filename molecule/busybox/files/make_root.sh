# Prints a root file system with BusyBox, Dropbear and cyclictest, and no Python, as an initramfs.
root=$(mktemp -d)
cd "$root"
mkdir -p bin dev proc sys run tmp root/.ssh etc/dropbear
chmod 755 .
# Debian builds its BusyBox without chrt.
for program in /bin/busybox /usr/bin/chrt /usr/sbin/dropbear /usr/bin/cyclictest; do
    cp $program bin/
    ldd $program | grep -o '/[^ ]*' | xargs cp --parents -L -t .
done
for applet in $(busybox --list); do [ -e "bin/$applet" ] || ln -s busybox "bin/$applet"; done
modules=$(modprobe -a --ignore-install --show-depends virtio_pci virtio_net virtio_rng | awk '$1 == "insmod" && !seen[$2]++ {print $2}')
cp --parents $modules .
cp /etc/lab.pub root/.ssh/authorized_keys
dropbearkey -t ed25519 -f etc/dropbear/dropbear_ed25519_host_key >&2
# The lab logs in as "lab".
printf 'root::0:0::/root:/bin/sh\nlab::0:0::/root:/bin/sh\n' >etc/passwd
cat >init <<END
#!/bin/sh
mount -t proc proc /proc; mount -t sysfs sys /sys; mount -t devtmpfs dev /dev; mkdir /dev/pts /dev/shm; mount -t devpts pts /dev/pts
for module in $(echo $modules); do insmod \$module; done
ip address add 10.0.2.15/24 dev eth0; ip link set eth0 up
for script in /etc/init.d/S??*; do [ ! -x \$script ] || { \$script start; echo \$? >/run/exit-status; }; done
exec dropbear -F -E -s
END
chmod +x init
find . | cpio --quiet -o -H newc
