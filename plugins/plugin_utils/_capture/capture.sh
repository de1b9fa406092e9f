# Prints what a plan reads to describe this machine. It uses the functions of reading.sh.
# Its arguments are the folders of systemd's units.
# The knobs are not listed here: the controller asks for those afterwards, as the plan's settings read them.

# On older x86 kernels, the entry of each further CPU interrupts that CPU.
first_page() { dd bs=4096 count=1; }
without_passwords() { sed -e "s/passwd='[^']*'//" -e "/<qemu:arg /d" -e "/<qemu:env /d"; }
mount_points() {
    while IFS=$blanks read -r device point kind options _ || [ "$device" ]; do
        case $device in "#"*) continue ;; esac
        case $options in *_netdev* | *nofail* | *noauto* | *automount*) options=nofail ;; *) options=defaults ;; esac
        echo "- $point $kind $options"
    done
}
# Prints the links that match the patterns, without their targets.
links() {
    for pattern; do
        say looked "name $pattern"
        for path in "$root"$pattern; do
            [ -h "$path" ] && locate "$path" && say link "$place -> /elsewhere"
        done
    done
}
# Prints the kernel's threads, and names the daemons that would undo a tuning.
# A kernel thread has no program. The controller drops any other that slips through.
processes() {
    say looked "file /proc/[0-9]*/stat"
    for process in "$root"/proc/[0-9]*; do
        read -r line <"$process/stat" || [ "$line" ] || continue
        for daemon in irqbalance tuned ksmtuned; do
            case $line in *" ($daemon) "*) say daemon $daemon ;; esac
        done
        [ -e "$process/exe" ] || { say file "${process#"$root"}/stat" && printf "%s\n" "$line"; }
        line=
    done
}

cpu=/sys/devices/system/cpu
node=/sys/devices/system/node
pci="/sys/bus/pci/devices/*"
net="/sys/class/net/*"

filtered first_page /proc/cpuinfo
files /proc/version /proc/cmdline /proc/meminfo /proc/interrupts
files /proc/sys/kernel/osrelease /proc/sys/kernel/version /sys/kernel/realtime /etc/selinux/config /etc/os-release
files $cpu/online $cpu/present $cpu/isolated $cpu/nohz_full $cpu/smt/control "$cpu/vulnerabilities/*"
files "$cpu/cpu*/topology/thread_siblings_list" "$cpu/cpu*/cpu_capacity" /sys/devices/cpu_atom/cpus
files "$cpu/cpu*/topology/physical_package_id" "/proc/irq/*/effective_affinity_list" "/proc/irq/*/smp_affinity_list"
for name in level id shared_cpu_list; do files "$cpu/cpu*/cache/index[2-4]/$name"; done
files "$cpu/cpu0/cache/index[2-4]/size" "$cpu/cpu0/cache/index[2-4]/ways_of_associativity"
resctrl=/sys/fs/resctrl
folders $resctrl $resctrl/info "$resctrl/info/L*"
files $resctrl/schemata $resctrl/size "$resctrl/info/L*/*cbm*"
files "$node/node*/cpulist" "$node/node*/cpumap" "$node/node*/meminfo" "$node/node*/hugepages/*/nr_hugepages"
files "/sys/kernel/mm/hugepages/*/nr_hugepages" /sys/fs/cgroup/cgroup.controllers
files /sys/firmware/devicetree/base/model /sys/firmware/devicetree/base/chosen/u-boot,version
folders /sys/class/dmi/id /run/systemd/system "/sys/class/watchdog/*"
for name in sys_vendor product_name bios_vendor bios_version bios_date; do files /sys/class/dmi/id/$name; done
filtered mount_points /etc/fstab
filtered mount_points /proc/mounts
folders "$cpu/cpu*/cpufreq"
for name in related_cpus "cpuinfo_m??_freq" scaling_available_frequencies; do files "$cpu/cpu*/cpufreq/$name"; done
files $cpu/cpu0/cpufreq/scaling_available_governors "/sys/class/watchdog/*/state"
names /dev/kvm /sys/fs/selinux/enforce /run/watchdog.pid /run/udev/data "/run/udev/data/n*"


folders "$pci" "$pci/driver" "$pci/iommu_group" "$pci/virtfn*" "$pci/net/*"
files "$pci/numa_node" "$pci/irq" "$pci/msi_irqs/*" "$pci/sriov_totalvfs" "$pci/sriov_numvfs"
files "$pci/sriov_offset" "$pci/sriov_stride" "$pci/enable" "$net/addr_assign_type"
folders "$net" "$net/device" "$net/device/driver" "$net/lower_*" "$net/upper_*" "$net/queues/*"
files "$net/address" "$net/mtu" "$net/flags" "$net/ifindex" "$net/dev_port" "$net/bonding_slave/perm_hwaddr" "$net/device/irq"
files "$net/device/numa_node" /proc/net/route /proc/net/ipv6_route

for unit in systemd-oomd.service libvirtd.socket virtqemud.socket fwupd-refresh.timer power-profiles-daemon.service \
    tlp.service auto-cpufreq.service ondemand.service thermald.service \
    kubelet.service k3s.service k3s-agent.service rke2-server.service rke2-agent.service \
    containerd.service crio.service docker.service podman.service; do
    for units; do
        # A link to /dev/null masks a unit, and counts as an empty file.
        names $units/$unit
        files $units/$unit
        links "$units/*.wants/$unit"
    done
    links /run/systemd/units/invocation:$unit
done
folders /etc/libvirt /etc/libvirt/qemu /etc/quietcore /var/lib/quietcore
filtered without_passwords "/etc/libvirt/qemu/*.xml" "/etc/libvirt/qemu/networks/*.xml"
files /etc/quietcore/domain.json /etc/apparmor.d/abstractions/libvirt-qemu
# Where tune has put the engine and its hook for new kernels, and which Python runs it.
names /var/lib/quietcore/engine.pyz /etc/kernel/install.d/99-quietcore.install
files /etc/systemd/system/quietcore.service
# What an export and its script leave behind.
files /etc/quietcore/export.json /run/quietcore/fixed-irqs /run/quietcore/denied-knobs
names /etc/init.d/S95quietcore
processes
