# Prints what the tuning sets, with none of the collection's code. Interrupts go by name, since their numbers differ.
cd /proc/sys; grep -H '' kernel/*watchdog kernel/sched_rt_runtime_us kernel/timer_migration kernel/hung_task_timeout_secs vm/stat_interval
cd /sys/devices; grep -H '' system/cpu/isolated system/cpu/nohz_full virtual/workqueue/cpumask system/cpu/cpu*/power/pm_qos_resume_latency_us
grep -H '' /sys/bus/workqueue/devices/writeback/cpumask /proc/irq/default_smp_affinity
grep -c /dev /proc/swaps; grep -c 1 /sys/kernel/mm/ksm/run
for one in /proc/irq/*/virtio*put.0 /proc/irq/*/rtc0 /proc/irq/*/acpi /proc/irq/*/i8042; do echo ${one##*[0-9][-/]} $(cat ${one%/*}/smp_affinity_list); done
cat /proc/[0-9]*/stat 2>/dev/null | awk '$2 ~ /^.(ksoftirqd|ktimers|rcuc|rcub|irq_work)/ {print $2, $40, $41} $2 ~ /^.irq.[0-9]/ && $40 != 50 && $2 !~ /-s-/ {print "pinned", $40}' | sort
