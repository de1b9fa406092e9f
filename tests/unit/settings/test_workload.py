import pytest

ROBOT = {"name": "robot", "cpus": "6", "priority": 80}
GROUP = "/system.slice/robot.service"
SLICE = "sys/fs/cgroup/quietcore.slice"


def run_robot(machine, **threads):
    """Each thread's CPU and priority, by its name."""
    machine.update(services={"robot.service": {"LoadState": "loaded", "ControlGroup": GROUP, "InvocationID": "1"}})
    machine[f"sys/fs/cgroup{GROUP}/cgroup.threads"] = ""
    for number, (name, (cpu, priority)) in enumerate(threads.items(), 5_200_000):
        machine.add_thread(number, name, cpu, priority, kernel=False)
        machine[f"proc/{number}/task/{number}/cgroup"] = f"0::{GROUP}"
        machine[f"sys/fs/cgroup{GROUP}/{name}/cgroup.threads"] = machine[
            f"sys/fs/cgroup{GROUP}/{name}/cgroup.procs"
        ] = number


def test_a_running_service_is_restarted_only_with_consent_and_only_once(rt, machine):
    run_robot(machine, main=(6, 80))
    rt.variables["rt_workload_services"] = [{**ROBOT, "memlock": "1 GB"}]
    for _run in range(2):
        assert "it still runs as it was started" in rt.tune("workload").text
    assert machine["etc/systemd/system/robot.service.d/quietcore.conf"].splitlines()[1:] == [
        *["[Service]", "CPUAffinity=", "CPUAffinity=6", "LimitMEMLOCK=1048576K", "LimitRTPRIO=80"],
        *["CPUSchedulingPolicy=fifo", "CPUSchedulingPriority=80"],
    ]
    assert machine.calls("systemctl try-restart -- robot") == []
    assert [rt.tune("workload", rt_allow_disruption=True).changed for _run in range(2)] == [True, False]
    assert len(machine.calls("systemctl try-restart -- robot")) == 1


def test_a_service_that_is_moved_away_can_keep_its_limit_on_locked_memory(rt, machine):
    run_robot(machine, main=(6, 80))
    rt.tune("workload", rt_workload_services=[{"name": "robot", "cpus": 0, "policy": "other", "memlock": " Keep"}])
    assert "Limit" not in machine["etc/systemd/system/robot.service.d/quietcore.conf"]


def test_audit_names_each_thread_that_is_elsewhere_and_lists_strangers(rt, machine):
    rt.settle(rt_workload_services=[{**ROBOT, "free_threads": "log*"}], rt_reserved={"cpus": 7})
    run_robot(machine, main=(6, 80), logger=(0, 0))
    machine.add_thread(5_300_000, "dpdk", 7, kernel=False)
    machine.add_thread(5_300_001, "cron", 5, kernel=False)
    ran = rt.step("audit")
    assert not ran.error
    assert "note: strangers on isolated CPUs: cron (thread 5300001) on CPU 5\n" in ran.text + "\n"
    run_robot(machine, main=(6, 80), gone=(2, 80), meek=(6, 0))
    ran = rt.step("audit")
    assert "workload robot.service" in ran.error
    assert "thread gone (5200001) may run on CPU 2, thread meek (5200002) runs at other 0" in ran.text
    assert not rt.tune(rt_allow_disruption=True).changed


def test_a_mistyped_service_is_pending(rt):
    assert "there is no such service" in rt.tune("workload", rt_workload_services=[ROBOT]).text


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"rt_workload_services": [{**ROBOT, "priority": 99}]}, "kernel's own threads"),
        ({"rt_workload_services": [{**ROBOT, "cpus": "0-4"}]}, "starve every IRQ thread"),
        ({"rt_workload_services": [{**ROBOT, "polling": True}]}, "the lowest of which has 2"),
        ({"rt_workload_services": [{**ROBOT, "policy": "other"}]}, "other takes none"),
        ({"rt_workload_services": [{**ROBOT, "name": "../x"}]}, "not the name of one service"),
        ({"rt_workload_services": [ROBOT, {**ROBOT, "name": "robot.service"}]}, "named twice"),
        (
            {"rt_workload_services": [{**ROBOT, "cpus": "4-5"}], "rt_isolation": "cpuset"},
            "inside the cpuset or outside",
        ),
        ({"rt_workload_services_off": "cron, sshd"}, "our own connection"),
        ({"rt_workload_groups": [{"name": "a b"}]}, "without spaces"),
        ({"rt_workload_drivers_off": "a;b"}, "not a module's name"),
        ({"rt_isolation": "cpuset"}, "no cgroup v2 cpusets"),
    ],
)
def test_bad_input_is_refused_before_any_write(rt, variables, words):
    assert words in rt.refusal("workload", **variables)


def link(machine, path, target):
    machine[f"{target}/uevent"] = ""
    (machine.root / path).parent.mkdir(parents=True, exist_ok=True)
    machine.link(path, target)


@pytest.mark.parametrize(
    ("driver", "user"),
    [
        ("nvme", "disk of /"),
        ("nvme-core", "disk of /"),
        ("dm_mod", "disk of /"),
        ("xfs", "disk of /"),
        ("igb", "over br0"),
    ],
)
def test_a_driver_beneath_the_root_disk_or_our_connection_is_refused(rt, machine, driver, user):
    machine["proc/self/mountinfo"] = "26 1 253:0 / / rw shared:1 - xfs /dev/mapper/root rw"
    machine["proc/net/route"] = "Iface Destination\nbr0 00000000"
    machine["sys/devices/virtual/block/dm-0/dm/name"] = "root"
    machine["sys/module/nvme_core/holders/nvme"] = ""
    link(machine, "sys/dev/block/253:0", "sys/devices/virtual/block/dm-0")
    link(machine, "sys/devices/virtual/block/dm-0/slaves/nvme0n1p2", "sys/devices/pci0/1/nvme0/nvme0n1/nvme0n1p2")
    link(machine, "sys/devices/pci0/1/driver/module", "sys/module/nvme")
    link(machine, "sys/class/net/br0/lower_eth0", "sys/devices/pci0/2/net/eth0")
    link(machine, "sys/devices/pci0/2/driver/module", "sys/module/igb")
    assert user in rt.refusal("workload", rt_workload_drivers_off=[driver])


def test_a_driver_goes_at_the_next_boot_and_all_comes_back(rt, machine):
    machine["sys/module/snd_hda_intel/initstate"] = "live"
    machine.add_unit("cron.service")
    before = machine.snapshot("proc", "sys")
    off = {"rt_workload_drivers_off": "snd-hda-intel", "rt_workload_services_off": "cron"}
    assert rt.tune("workload", **off, rt_workload_groups=[{"name": "@rt"}]).state("snd_hda_intel") == "pending"
    assert machine["etc/security/limits.d/quietcore.conf"].endswith("@rt - rtprio 90\n@rt - memlock unlimited")
    assert machine.state["units"]["cron.service"][1] is False
    rt.reboot()
    assert "sys/module/snd_hda_intel" not in machine
    rt.revert()
    assert "sys/module/snd_hda_intel" in machine
    assert machine.snapshot("proc", "sys") == before


@pytest.mark.parametrize("machine", [{"realtime": True}], indirect=True)
@pytest.mark.parametrize("isolation", ["cpuset", "affinity"])
def test_without_boot_isolation_no_reboot_is_needed(rt, machine, isolation):
    machine["sys/fs/cgroup/cgroup.controllers"] = "cpuset cpu"
    machine[f"{SLICE}/cpuset.cpus.effective"], machine[f"{SLICE}/cpuset.cpus.partition"] = "5-7", "member"
    ran = rt.tune(rt_isolation=isolation, rt_allow_reboot=True)
    assert (ran.result.get("reboot"), rt.report("plan")["boot_args"]) == (None, [])
    assert machine["proc/irq/61/smp_affinity_list"] == "0-4"
    assert machine[f"{SLICE}/cpuset.cpus.partition"] == ("isolated" if isolation == "cpuset" else "member")
    if isolation == "cpuset":
        machine[f"{SLICE}/cgroup.events"] = "populated 1"
        assert "would move what runs" in rt.tune(rt_isolation=isolation, rt_isolated_cpus="6-7").text
