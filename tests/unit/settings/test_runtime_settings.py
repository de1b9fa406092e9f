"""Run-time settings, and how they outlast a reboot."""

import shutil

import corpus
import pytest
from fake.machine import CPU, FSTAB, SWAPS

WRITING = (
    "update-grub",
    "apt-get",
    "swapo",
    "chrt",
    *(f"systemctl {verb}" for verb in ("d", "e", "m", "st", "t", "u")),
)


def test_the_standard_profile_survives_a_reboot(rt, machine):
    rt.settle()
    rt.reboot()
    wanted = {
        "proc/sys/kernel/sched_rt_runtime_us": "-1",
        "proc/sys/kernel/watchdog": "0",
        "proc/sys/kernel/timer_migration": "0",
        "proc/sys/vm/stat_interval": "10",
        "proc/sys/vm/overcommit_memory": "0",
        "proc/irq/61/smp_affinity_list": "0-4",
        "sys/devices/virtual/workqueue/cpumask": "0000001f",
        "sys/kernel/mm/ksm/run": "2",
        "sys/kernel/mm/transparent_hugepage/enabled": "never",
        f"{CPU}/cpu0/cpufreq/scaling_governor": "performance",
        f"{CPU}/cpu4/power/pm_qos_resume_latency_us": "0",
        f"{CPU}/cpu5/power/pm_qos_resume_latency_us": "n/a",
        "proc/swaps": SWAPS.strip(),
    }
    assert {path: machine[path] for path in wanted} == wanted
    assert [machine.priority(name) for name in ("ksoftirqd/4", "ksoftirqd/5", "rcuc/7")] == [0, 2, 3]


def test_a_second_run_is_one_request_and_disturbs_nothing(rt, machine):
    rt.settle()
    del machine["stubs/calls.log"]
    before = {path: path.stat().st_mtime_ns for path in machine.root.rglob("*") if "stubs" not in path.parts}
    ran = rt.tune()
    assert (ran.changed, ran.requests, machine.calls(WRITING)) == (False, ["survey"], [])
    assert {path: path.stat().st_mtime_ns for path in before} == before


def test_check_mode_writes_nothing_and_foretells_the_apply(rt, machine):
    before = machine.snapshot()
    checked = rt.step("tune", check=True)
    assert (checked.changed, machine.snapshot(), machine.calls(WRITING)) == (True, before, [])
    assert "run/quietcore" not in machine
    assert "hush" not in str(checked.result["diff"])
    assert "keep a task's wake-up on its own CPU (kernel.timer_migration: 1 -> 0)" in checked.text
    assert [row["target"] for row in checked.outcome["rows"] if row["state"] == "drift"] == rt.tune().outcome["changed"]


def test_throttling_stays_on_an_ordinary_kernel_unless_asked(rt, machine):
    rt.tune("scheduler")
    assert machine["proc/sys/kernel/sched_rt_runtime_us"] == "950000"
    rt.tune("scheduler", rt_scheduler_throttling=False)
    assert machine["proc/sys/kernel/sched_rt_runtime_us"] == "-1"


def test_a_live_value_is_mended_though_its_file_is_right(rt, machine):
    rt.settle()
    machine["proc/sys/kernel/timer_migration"] = 1
    assert rt.tune().outcome["changed"] == ["kernel.timer_migration"]
    assert machine["proc/sys/kernel/timer_migration"] == "0"


@pytest.mark.parametrize("path", ["etc/sysctl.d/99-zzz.conf", "etc/sysctl.conf"])
def test_a_later_sysctl_file_is_named(rt, machine, path):
    machine["etc/sysctl.d/10-early.conf"] = "kernel.watchdog=1"
    assert "conflict" not in rt.settle().text
    machine[path] = "kernel/timer_migration = 1"
    assert f"conflict: kernel.timer_migration: /{path}:1 overrides it with 1" in rt.tune().text


@pytest.mark.parametrize(
    ("path", "state"),
    [
        ("proc/sys/kernel/sched_migration_cost_ns", "ok"),
        ("sys/kernel/debug/sched/migration_cost_ns", "ok"),
        (None, "unsupported"),
    ],
)
def test_a_scheduler_knob_is_found_where_this_kernel_has_it(rt, machine, path, state):
    if path:
        machine[path] = 500000
    assert rt.tune("scheduler", rt_sysctl={"kernel.sched_migration_cost_ns": 7}).state("migration_cost") == state
    assert path is None or machine[path] == "7"


def test_lockdown_is_blocked_not_success(rt, lockdown):
    assert rt.tune("scheduler", rt_scheduler_fair_server=False).state("fair_server") == "blocked"


def test_knobs_that_do_not_apply_stop_nothing(rt, machine):
    rt.refused["/proc/sys/kernel/nmi_watchdog"] = 524
    del machine["sys/kernel/mm/ksm"]
    ran = rt.tune()
    assert (ran.state("nmi_watchdog"), ran.state("ksm"), machine["proc/sys/vm/stat_interval"]) == (
        "unsupported",
        "unsupported",
        "10",
    )
    assert rt.tune().requests == ["survey"]
    rt.reboot()


def test_swap_of_every_origin_stays_off(rt, machine):
    machine.add_unit("zramswap.service")
    machine["proc/swaps"] += "\n/dev/zram0 partition 1024 0 100"
    rt.tune("memory")
    assert machine["proc/swaps"] == SWAPS.strip()
    assert machine["etc/fstab"] == FSTAB.replace("\n/swap2", "\n#quietcore-swap-off# /swap2")
    assert all(
        (machine.root / "etc/systemd/system" / name).is_symlink() for name in ("zramswap.service", "swap.target")
    )


def test_swap_that_memory_cannot_take_is_refused(rt, machine):
    machine["proc/swaps"] = f"{SWAPS}/swap2 file 99999999 {13 * 2**20} -2"
    assert "13312 MiB is swapped out" in rt.refusal()


@corpus.each("boot/fstab/*")
def test_real_fstabs_lose_only_their_swap(rt, machine, path):
    shutil.copyfile(path, machine.root / "etc/fstab")
    rt.tune("memory")
    for old, new in zip(path.read_text().splitlines(), (machine.root / "etc/fstab").read_text().splitlines()):
        assert (old != new) == (old.split()[2:3] == ["swap"] and not old.startswith("#"))
    rt.tune("memory", rt_memory_swap=True)
    assert (machine.root / "etc/fstab").read_bytes() == path.read_bytes()


def test_ksm_is_unmerged_and_its_tuner_masked(rt, machine):
    machine.add_unit("ksmtuned.service")
    machine["sys/kernel/mm/ksm/run"], machine["sys/kernel/mm/ksm/pages_shared"] = 0, 5
    rt.tune("memory")
    assert machine["sys/kernel/mm/ksm/run"] == "2"
    assert (machine.root / "etc/systemd/system/ksmtuned.service").is_symlink()
    assert machine.state["units"]["ksmtuned.service"][1] is False


@pytest.mark.parametrize("machine", [{"cpus": 48}], indirect=True)
def test_a_mask_with_other_padding_is_the_same(rt, machine):
    rt.variables["rt_isolated_cpus"] = "2-39,41-47"
    rt.tune("irq")
    assert machine["proc/irq/default_smp_affinity"] == "00000100,00000003"
    machine["proc/irq/default_smp_affinity"] = "0100,00000003"
    assert not rt.tune("irq").changed


def test_cpus_that_leave_isolation_get_their_originals_back(rt, machine):
    rt.tune()
    rt.tune(rt_isolated_cpus="6-7")
    assert (machine.priority("rcuc/5"), machine.priority("rcuc/6")) == (1, 3)
    assert machine[f"{CPU}/cpu5/power/pm_qos_resume_latency_us"] == "0"


def test_a_role_alone_touches_only_its_concern(rt, machine):
    rt.tune("scheduler")
    rt.tune("irq")
    assert (machine["proc/sys/kernel/watchdog"], machine["proc/sys/vm/stat_interval"]) == ("0", "1")
    assert "isolcpus" not in machine.default_line()


def test_the_users_knobs_override_ours_and_skipped_ones_are_left(rt, machine):
    rt.tune(
        rt_sysctl={"vm/stat_interval": 30},
        rt_sysfs={f"/{CPU}/cpu*/cpufreq/scaling_governor": "ondemand"},
        rt_skip="kernel.*watchdog",
    )
    assert (machine["proc/sys/vm/stat_interval"], machine["proc/sys/kernel/watchdog"]) == ("30", "1")
    assert machine[f"{CPU}/cpu3/cpufreq/scaling_governor"] == "ondemand"
    assert "watchdog" not in machine["etc/sysctl.d/99-quietcore-scheduler.conf"]


def test_the_boot_time_run_skips_cpu_bound_settings_on_another_topology(rt, machine):
    rt.settle()
    machine[f"{CPU}/online"] = "0-5"
    rt.reboot()
    assert (machine["proc/irq/61/smp_affinity_list"], machine.priority("ksoftirqd/5")) == ("0-7", 0)
    assert machine["proc/sys/kernel/watchdog"] == "0"


def test_a_container_gets_files_but_no_kernel_wide_write(rt, machine):
    machine["run/.containerenv"] = ""
    before = machine.snapshot("etc", "boot", "usr", "var")
    ran = rt.tune(rt_allow_reboot=True)
    assert "skipped in a container" in ran.text
    assert "reboot" not in ran.result
    assert machine.snapshot("etc", "boot", "usr", "var") == before
    assert "etc/sysctl.d/99-quietcore-scheduler.conf" in machine
    assert not rt.verify().error
    assert (rt.report("latency")["passed"], rt.report("latency")["max_us"]) == (None, None)


@pytest.mark.parametrize(
    ("fstab", "early"),
    [("/dev/sda3 /usr/local ext4 defaults 0 2", True), ("nas:/local /usr/local nfs defaults 0 0", False)],
)
def test_the_boot_unit_never_waits_for_a_network_mount_before_basic_target(rt, machine, fstab, early):
    machine["etc/fstab"] += f"\n{fstab}"
    assert ("/usr/local is mounted late" in rt.tune().text) != early
    unit = machine["etc/systemd/system/quietcore.service"]
    assert ("Before=basic.target" in unit, "RequiresMountsFor" in unit) == (early, not early)


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("serial-getty@ttyS0", "usr/lib/systemd/system/serial-getty@.service"),
        ("old", "run/systemd/generator.late/old.service"),
    ],
)
def test_an_instance_or_a_generated_unit_is_switched_off(rt, machine, name, file):
    machine[file] = ""
    machine.update(units={**machine.state["units"], f"{name}.service": ["generated", True]})
    rt.tune("workload", rt_workload_services_off=[name])
    assert (machine.state["units"][f"{name}.service"][1], f"etc/systemd/system/{name}.service" in machine) == (
        False,
        True,
    )
    rt.revert()
    assert (machine.state["units"][f"{name}.service"][1], f"etc/systemd/system/{name}.service" in machine) == (
        True,
        False,
    )


@pytest.mark.parametrize(
    ("path", "text", "conflict"),
    [
        ("etc/systemd/system.conf.d/zz.conf", "CPUAffinity=0-7", True),
        ("usr/lib/systemd/system.conf.d/zz.conf", "CPUAffinity=", True),
        ("etc/systemd/system.conf.d/zz.conf", "CPUAffinity=\nCPUAffinity=0 1", False),
        ("etc/systemd/system.conf.d/aa.conf", "CPUAffinity=0-7", False),
    ],
)
def test_systemds_own_affinity_is_compared(rt, machine, path, text, conflict):
    rt.settle()
    machine[path] = f"[Manager]\n{text}"
    ran = rt.step("audit")
    assert (bool(ran.error), f"/{path} starts services" in ran.text) == (conflict, conflict)


@pytest.mark.parametrize(("cpus", "state"), [("0-4", "pending"), ("0-7", "ok")])
def test_a_revert_says_that_services_stay_confined_until_a_reboot(rt, machine, cpus, state):
    rt.tune("scheduler", rt_isolation="affinity")
    machine["proc/1/status"] = f"Cpus_allowed_list:\t{cpus}"
    for _run in range(2):
        assert rt.step("revert", rt_revert_confirm=True).state("CPUs of services") == state
    rt.reboot()
    rt.revert()
    assert "var/lib/quietcore" not in machine
