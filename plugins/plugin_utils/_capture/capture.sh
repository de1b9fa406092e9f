# Prints what a plan reads of this machine. It needs a POSIX shell, cat, dd, grep and sed, and writes nothing.
# The controller sets $mark and $root first, and adds the lines for the inventory's own knobs.
# Each record is a line that starts with $mark. A file's content follows its line.

# Sets $place to the path of $1 without the root, and without a link in its folders.
locate() {
    cd -P "${1%/*}/" || return
    place=${PWD%/}/${1##*/}
    place=${place#"$root"}
}
begin() { printf '\n%s file %s\n' "$mark" "$1"; }
# Each takes patterns. `filtered` has the command that reads the file in $1.
filtered() {
    filter=$1
    shift
    for pattern; do
        for path in "$root"$pattern; do
            [ -f "$path" ] && [ -r "$path" ] && locate "$path" && begin "$place" && $filter <"$path"
        done
    done
}
files() { filtered cat "$@"; }
folders() {
    for pattern; do
        for path in "$root"$pattern; do
            [ -d "$path" ] && locate "$path" && link=$place && cd -P "$path" || continue
            printf '\n%s folder %s\n' "$mark" "${PWD#"$root"}"
            [ -h "$path" ] && printf '\n%s link %s -> %s\n' "$mark" "$link" "${PWD#"$root"}"
        done
    done
}
# Only that they are there.
links() {
    for pattern; do
        for path in "$root"$pattern; do
            [ -h "$path" ] && locate "$path" && printf '\n%s link %s -> /elsewhere\n' "$mark" "$place"
        done
    done
}
# On older x86 kernels, the entry of each further CPU interrupts that CPU.
first_page() { dd bs=4096 count=1; }
without_keys() { grep -Eiv 'key|secret'; }
without_passwords() { sed -e "s/passwd='[^']*'//" -e '/<qemu:arg /d' -e '/<qemu:env /d'; }
mount_points() {
    while read -r device point kind options _; do
        case $device in '#'*) continue ;; esac
        case $options in *_netdev* | *nofail* | *noauto* | *automount*) options=nofail ;; *) options=defaults ;; esac
        echo "- $point $kind $options"
    done
}
# A kernel thread has no program. The controller drops any other that slips through.
kernel_threads() {
    for process in "$root"/proc/[0-9]*; do
        [ -e "$process/exe" ] || files "${process#"$root"}/stat"
    done
}

exec 2>/dev/null
cpu=/sys/devices/system/cpu
node=/sys/devices/system/node
pci='/sys/bus/pci/devices/*'
net='/sys/class/net/*'

filtered first_page /proc/cpuinfo
files /proc/version /proc/cmdline /proc/meminfo /proc/interrupts /proc/swaps /proc/net/route
files /proc/sys/kernel/osrelease /proc/sys/kernel/version /sys/kernel/realtime /etc/selinux/config
[ -f "$root/etc/os-release" ] && begin /etc/os-release && cat "$root/etc/os-release"
files $cpu/online $cpu/present $cpu/isolated $cpu/nohz_full $cpu/smt/control "$cpu/vulnerabilities/*"
files "$cpu/cpu*/topology/thread_siblings_list" "$cpu/cpu*/cpu_capacity" /sys/devices/cpu_atom/cpus
for name in level id shared_cpu_list; do files "$cpu/cpu*/cache/index[2-4]/$name"; done
files "$node/node*/cpulist" "$node/node*/meminfo" "$node/node*/hugepages/*/nr_hugepages"
files '/sys/kernel/mm/hugepages/*/nr_hugepages'
files /sys/firmware/devicetree/base/model /sys/firmware/devicetree/base/chosen/u-boot,version
folders /sys/class/dmi/id /run/systemd/system /sys/fs/selinux
for name in sys_vendor product_name bios_vendor bios_version bios_date; do files /sys/class/dmi/id/$name; done
filtered mount_points /etc/fstab
begin /proc/mounts && mount_points <"$root/proc/mounts"
[ -e "$root/dev/kvm" ] && begin /dev/kvm

folders "$pci" "$pci/driver" "$pci/iommu_group" "$pci/virtfn*" "$pci/net/*"
files "$pci/numa_node" "$pci/irq" "$pci/msi_irqs/*" "$pci/sriov_totalvfs" "$pci/sriov_numvfs"
files "$pci/sriov_offset" "$pci/sriov_stride" "$pci/enable" "$net/addr_assign_type"
folders "$net" "$net/device" "$net/device/driver" "$net/lower_*" "$net/upper_*" "$net/queues/*"
files "$net/address" "$net/mtu" "$net/flags" "$net/ifindex" "$net/dev_port" "$net/bonding_slave/perm_hwaddr" "$net/device/irq"

for unit in systemd-oomd.service libvirtd.socket virtqemud.socket; do
    for folder in /usr/lib/systemd/system /lib/systemd/system; do files $folder/$unit; done
    links "/etc/systemd/system/*.wants/$unit" "/run/systemd/units/invocation:$unit"
done
filtered without_keys '/etc/sysctl.d/*.conf' /etc/sysctl.conf
filtered without_passwords '/etc/libvirt/qemu/*.xml' '/etc/libvirt/qemu/networks/*.xml'
files /etc/quietcore/domain.json /etc/apparmor.d/abstractions/libvirt-qemu

# What an audit compares.
for name in watchdog nmi_watchdog sched_rt_runtime_us timer_migration numa_balancing printk; do
    files /proc/sys/kernel/$name
done
files /proc/sys/vm/stat_interval /proc/sys/vm/overcommit_memory /run/quietcore/fixed-irqs /run/quietcore/denied-knobs
files /proc/irq/default_smp_affinity '/proc/irq/*/smp_affinity_list'
folders /sys/bus/workqueue/devices/writeback
files /sys/devices/virtual/workqueue/cpumask /sys/bus/workqueue/devices/writeback/cpumask
folders "$cpu/cpu*/cpufreq"
files "$cpu/cpu*/cpufreq/scaling_governor" $cpu/cpu0/cpufreq/scaling_available_governors
files "$cpu/cpu*/power/pm_qos_resume_latency_us" "$cpu/cpu*/cpuidle/state0/name" "$cpu/cpu*/cpuidle/state1/latency"
files $cpu/cpuidle/current_driver $cpu/intel_pstate/no_turbo $cpu/cpufreq/boost /sys/module/pcie_aspm/parameters/policy
files /sys/kernel/mm/ksm/run /sys/kernel/mm/ksm/pages_shared /sys/kernel/mm/transparent_hugepage/enabled
files '/sys/kernel/debug/sched/fair_server/cpu*/runtime'
kernel_threads
