# Prints what module_utils/_engine/survey/below_kernel.py reads. It follows capture.sh, and uses its functions.

build_options() {
    sed -n -e "/^CONFIG_.*=y/!d" -e /PREEMPT/p -e /LOCK/p -e /DEBUG/p -e /SAN/p -e /TRACER/p -e /RT_GROUP/p -e /MGAG200/p
}
packed_build_options() { zcat | build_options; }
without_addresses() { sed -e "s/ [0-9]\{8,\}/ 0/g"; }
allowed_cpus() { sed -n -e /^Cpus_allowed_list/p; }

release=
read -r release <"$root/proc/sys/kernel/osrelease"
filtered build_options "/boot/config-$release" "/usr/lib/modules/$release/config"
filtered packed_build_options /proc/config.gz
for name in name latency disable; do files "$cpu/cpu0/cpuidle/state[2-9]/$name"; done
files $cpu/cpuidle/current_driver $cpu/cpu0/cpufreq/scaling_governor $cpu/cpu0/cpufreq/scaling_driver
files $cpu/cpu0/power/pm_qos_resume_latency_us
files "$cpu/cpu*/thermal_throttle/*_throttle_count" /proc/sys/kernel/sched_rt_runtime_us
for name in enable_apicv avic nx_huge_pages; do files "/sys/module/kvm*/parameters/$name"; done
for name in mgag200 irdma; do names /sys/module/$name /sys/module/$name/initstate; done
for name in FACP DMAR IVRS; do names /sys/firmware/acpi/tables/$name; done
names "/sys/class/iommu/*"

# Services inherit these CPUs, which is one way to isolate the others.
filtered allowed_cpus /proc/1/status
# Another is an isolated cpuset.
files /sys/fs/cgroup/cpuset.cpus.isolated

guests=/run/libvirt/qemu
folders $guests
files "$guests/*.pid"
for guest in "$root"$guests/*.pid; do
    pid=
    read -r pid <"$guest"
    case $pid in "" | *[!0-9]*) continue ;; esac
    filtered without_addresses "/proc/$pid/task/*/stat"
    filtered allowed_cpus "/proc/$pid/task/*/status"
done
say file /captured-below-kernel
[ -r "$root$guests" ] || [ ! -e "$root$guests" ] || echo $guests
