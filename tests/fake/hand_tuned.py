"""Machines that a script or TuneD has tuned, and that we have never touched."""

from .machine import CPU, SWAPS, mask

ARGUMENTS = "isolcpus=managed_irq,domain,4-7 nohz_full=4-7 rcu_nocbs=4-7 irqaffinity=0-3 skew_tick=1 tsc=reliable"


def boot_with(machine, arguments):
    machine["etc/default/grub"] = f'GRUB_DEFAULT=0\nGRUB_CMDLINE_LINUX_DEFAULT="quiet {arguments}"'
    machine.command("update-grub")
    machine.boot()


def by_script(machine, arguments=ARGUMENTS):
    """Set CPUs 4-7 aside on a machine of eight, with other values than ours where those do as well."""
    boot_with(machine, arguments)
    for name, value in {"sched_rt_runtime_us": -1, "watchdog": 0, "nmi_watchdog": 0, "timer_migration": 0}.items():
        machine[f"proc/sys/kernel/{name}"] = value
    machine["proc/sys/vm/stat_interval"] = 300
    machine["proc/irq/default_smp_affinity"] = mask([0, 1])
    machine["sys/devices/virtual/workqueue/cpumask"] = mask([0])
    machine["sys/kernel/mm/ksm/run"] = 0
    machine["sys/kernel/mm/transparent_hugepage/enabled"] = "always [madvise] never"
    machine.write("proc/swaps", SWAPS)
    for cpu in range(8):
        machine[f"{CPU}/cpu{cpu}/cpufreq/scaling_governor"] = "performance"
        machine[f"{CPU}/cpu{cpu}/power/pm_qos_resume_latency_us"] = "n/a"
    for number in machine.state["irqs"]:
        machine[f"proc/irq/{number}/smp_affinity_list"] = "0-3"


def by_tuned(machine, profile):
    """The same CPUs under TuneD's realtime or cpu-partitioning, which hold /dev/cpu_dma_latency open."""
    if profile == "realtime":
        by_script(machine, "skew_tick=1 tsc=reliable isolcpus=managed_irq,domain,4-7 nosoftlockup")
    else:
        by_script(machine, "skew_tick=1 tsc=reliable nohz=on nohz_full=4-7 rcu_nocbs=4-7 tuned.non_isolcpus=0000000f")
        machine["proc/1/status"] = "Cpus_allowed_list:\t0-3"
    machine["etc/tuned/active_profile"] = profile
    machine[f"usr/lib/tuned/{profile}/tuned.conf"] = "[scheduler]\nisolated_cores=4-7"
    machine.add_unit("tuned.service")
    machine.write("dev/cpu_dma_latency", "\x02\0\0\0")
    for cpu in range(8):
        machine[f"{CPU}/cpu{cpu}/power/pm_qos_resume_latency_us"] = 0
        for state, (name, latency) in enumerate([("POLL", 0), ("C1", 2), ("C6", 133)]):
            folder = f"{CPU}/cpu{cpu}/cpuidle/state{state}"
            machine[f"{folder}/name"], machine[f"{folder}/latency"], machine[f"{folder}/disable"] = name, latency, 0
