"""What assess finds in what we tune and in the isolation, and what suggested.yml makes of it."""

import errno

import pytest
import yaml
from ansible.parsing.dataloader import DataLoader
from fake import hand_tuned
from fake.captures import repack
from fake.machine import CPU, SWAPS, mask

pytestmark = pytest.mark.parametrize("machine", [{"realtime": True}], indirect=True, ids=[""])
THREAD = 6_000_000


def assess(rt, **variables):
    """Each finding's severity, by its id."""
    ran = rt.step("assess", **variables)
    assert not ran.error, ran.error
    return {one["id"]: one["severity"] for one in rt.report("assessment")["findings"]}


def not_checked(rt):
    return {one["id"]: one["why"] for one in rt.report("assessment")["not_checked"]}


def suggested(rt):
    return yaml.safe_load((rt.folder / "node1/suggested.yml").read_text())


def knob(path, value):
    return lambda machine: machine.__setitem__(path, value)


def roaming_thread(machine):
    machine.add_thread(THREAD, "backup", 6, kernel=False)
    machine[f"proc/{THREAD}/task/{THREAD}/status"] = "Cpus_allowed_list:\t0-7"


def unbanned_irqbalance(machine):
    machine.add_thread(THREAD, "irqbalance", 0, kernel=False)
    machine["etc/default/irqbalance"] = 'IRQBALANCE_BANNED_CPUS="00000080"'


FAULTS = {
    "rt-throttling": knob("proc/sys/kernel/sched_rt_runtime_us", 950000),
    "lockup-detectors": knob("proc/sys/kernel/watchdog", 1),
    "timer-migration": knob("proc/sys/kernel/timer_migration", 1),
    "numa-balancing": knob("proc/sys/kernel/numa_balancing", 1),
    "workqueues": knob("sys/devices/virtual/workqueue/cpumask", mask(range(8))),
    "default-irq-affinity": knob("proc/irq/default_smp_affinity", mask(range(8))),
    "governor": knob(f"{CPU}/cpu6/cpufreq/scaling_governor", "powersave"),
    "idle-states": knob(f"{CPU}/cpu6/power/pm_qos_resume_latency_us", 0),
    "swap": knob("proc/swaps", SWAPS + "/swap2 file 1024 0 -2"),
    "ksm": knob("sys/kernel/mm/ksm/run", 1),
    "transparent-huge-pages": knob("sys/kernel/mm/transparent_hugepage/enabled", "[always] madvise never"),
    "vm-stat-interval": knob("proc/sys/vm/stat_interval", 1),
    "irqs-on-isolated-cpus": knob("proc/irq/61/smp_affinity_list", 6),
    "nohz-full-missing": knob(f"{CPU}/nohz_full", "6-7"),
    "nohz-full-not-isolated": knob(f"{CPU}/nohz_full", "2-7"),
    "split-smt-core": knob(f"{CPU}/cpu1/topology/thread_siblings_list", "1,7"),
    "threads-on-isolated-cpus": roaming_thread,
    "ordinary-threads-on-isolated-cpus": lambda machine: machine.add_thread(THREAD, "yes", 6, kernel=False),
    "irqbalance": unbanned_irqbalance,
}


def test_an_untuned_host_is_only_read_in_one_request_and_the_worst_comes_first(rt, machine):
    hand_tuned.boot_with(machine, "")
    machine["proc/sys/kernel/version"] = machine["boot/config-6.1.0-9-rt-amd64"] = "#1 SMP"
    before, calls = machine.snapshot(), machine.calls()
    ran = rt.step("assess", rt_isolated_cpus="a mistake that is not read")
    assert (ran.error, ran.requests, ran.changed) == ("", ["assess"], False)
    assert (machine.snapshot(), machine.calls(), list(machine.root.glob("run/quietcore*"))) == (before, calls, [])
    found = {one["id"]: one["severity"] for one in rt.report("assessment")["findings"]}
    assert {found[name] for name in ("preempt-rt", "no-isolation", "rt-throttling")} == {"high"}
    assert list(found.values()) == sorted(found.values(), key=["high", "medium", "low"].index)
    assert "high: No CPU is isolated [no-isolation]\n  why: " in ran.text
    assert suggested(rt)["rt_isolated_cpus"] == "auto"


@pytest.mark.parametrize("by_us", [False, True])
def test_each_planted_fault_gives_one_new_finding(rt, machine, by_us):
    rt.settle() if by_us else hand_tuned.by_script(machine)
    before = assess(rt)
    assert not before.keys() & {*FAULTS, "preempt-rt", "boot-arguments", "rcu-nocbs-missing"}
    assert not not_checked(rt).keys() & FAULTS.keys()
    for name, plant in FAULTS.items():
        plant(machine)
        if name == "nohz-full-not-isolated":
            del before["nohz-full-missing"]
        if name in ("ordinary-threads-on-isolated-cpus", "irqbalance"):
            before = {key: level for key, level in before.items() if "threads" not in key}
        now = assess(rt)
        assert now.keys() ^ before.keys() == {name}
        before = now


@pytest.mark.parametrize(
    "variables",
    [
        {"rt_profile": "aggressive"},
        {"rt_isolation": "affinity"},
        {"rt_isolated_cpus": "none"},
        {"rt_boot_nohz_full": False, "rt_memory_swap": True},
        {"rt_irq_pins": [{"name": "lan7-rx-0", "cpus": 6}]},
        {"rt_scheduler_throttling": True, "rt_power_idle_latency_us": -1, "rt_skip": ["interrupts"]},
    ],
    ids=str,
)
def test_what_our_variables_have_chosen_is_at_most_low(rt, variables):
    rt.settle(**variables)
    found = assess(rt)
    assert {found[name] for name in found.keys() & {*FAULTS, "no-isolation", "rcu-nocbs-missing"}} <= {"low"}
    assert ("irqs-on-isolated-cpus" in found) == ("rt_skip" in variables)


def test_our_cpuset_counts_as_isolation_and_a_listed_service_is_expected(rt, machine):
    group = "sys/fs/cgroup/quietcore.slice"
    machine["sys/fs/cgroup/cgroup.controllers"] = "cpuset cpu"
    machine[f"{group}/cpuset.cpus.effective"], machine[f"{group}/cpuset.cpus.partition"] = "5-7", "member"
    machine.add_unit("poller.service")
    rt.tune(rt_isolation="cpuset", rt_workload_services=[{"name": "poller", "cpus": 6}])
    machine.add_thread(THREAD, "poller", 6, kernel=False)
    machine[f"proc/{THREAD}/task/{THREAD}/cgroup"] = "0::/quietcore.slice/poller.service"
    found = assess(rt)
    assert (rt.report("assessment")["isolated_cpus"], "high" in found.values()) == ([5, 6, 7], False)
    assert not [name for name in found if "threads" in name]


def test_a_tuned_hypervisor_has_nothing_high_and_its_vcpus_are_expected(rt, machine, virt):
    virt.define("vnf1")
    rt.settle(rt_domains=[{"name": "vnf1", "cpus": "auto"}])
    machine.add_thread(THREAD, "CPU 0/KVM", 6, kernel=False)
    found = assess(rt)
    assert (found.keys() & FAULTS.keys(), "high" in found.values()) == (set(), False)
    assert "Keep its inventory" in (rt.folder / "node1/suggested.yml").read_text()


def test_tuneds_way_to_limit_idle_states_counts_and_needs_root_to_be_seen(rt, machine, unreadable):
    hand_tuned.by_tuned(machine, "realtime")
    assert assess(rt).keys() & {*FAULTS, "rcu-nocbs-missing"} == {"nohz-full-missing", "rcu-nocbs-missing"}
    machine.write("dev/cpu_dma_latency", "\0\0\0\x70")
    assert assess(rt)["idle-states"] == "high"
    unreadable("/dev/cpu_dma_latency", errno.EACCES)
    assert "idle-states" not in assess(rt)
    assert "root (-b)" in not_checked(rt)["idle-states"]


@pytest.mark.parametrize("way", ["script", "realtime", "cpu-partitioning"])
def test_the_suggestion_adopts_a_host_with_its_cpus_pages_and_pins(rt, machine, way):
    hand_tuned.by_script(machine) if way == "script" else hand_tuned.by_tuned(machine, way)
    pages = "sys/devices/system/node/node0/hugepages/hugepages-2048kB/nr_hugepages"
    machine[pages], machine["proc/irq/61/smp_affinity_list"] = 64, 6
    machine.add_thread(THREAD, "control", 6, priority=80, kernel=False)
    found = assess(rt)
    assert (found["irqs-pinned-to-isolated-cpus"], "high" in found.values()) == ("low", False)
    assert rt.report("assessment")["isolated_cpus"] == [4, 5, 6, 7]
    assert ("rt_tuned" in suggested(rt)) == (way != "script")
    rt.variables.update(suggested(rt))
    assert not rt.step("plan").error
    rt.settle()
    assert not rt.step("audit").error
    assert (machine[f"{CPU}/isolated"], machine[pages], machine["proc/irq/61/smp_affinity_list"]) == ("4-7", "64", "6")
    assert not assess(rt).keys() & FAULTS.keys()


def test_a_name_from_the_host_is_no_template_in_the_suggestion(rt, machine):
    machine.update(irqs={61: '{{ 1 + 1 }}": #x'})
    hand_tuned.by_script(machine)
    machine["proc/irq/61/smp_affinity_list"] = 6
    machine["etc/rc.local"] = "echo 6 > /proc/irq/61/smp_affinity_list"
    assess(rt)
    path = rt.folder / "node1/suggested.yml"
    assert '{name: !unsafe "{{' in path.read_text()
    assert DataLoader().load_from_file(str(path))["rt_irq_pins"] == [{"name": '{{ 1 + 1 }}": #x', "cpus": "6"}]


def test_what_the_planners_refuse_is_assessed_and_left_out_of_the_suggestion(rt, machine):
    hand_tuned.by_script(machine, "isolcpus=0,6-7")
    machine["proc/cpuinfo"], machine["etc/os-release"] = "a CPU of tomorrow", "ID=homemade"
    machine["proc/sys/kernel/version"] = machine["boot/config-6.1.0-9-rt-amd64"] = "#1 SMP"
    del machine["boot/grub"], machine["etc/default/grub"]
    assert assess(rt)["irqs-on-isolated-cpus"] == "high"
    assert suggested(rt) == {"rt_isolated_cpus": "6-7", "rt_boot_loader": "manual", "rt_kernel_install": False}
    assert not rt.step("plan", **suggested(rt)).error


@pytest.mark.parametrize(("least", "fails"), [(" High", False), ("MEDIUM", True), ("low", True), ("", None)])
def test_the_least_severity_that_fails(rt, machine, least, fails):
    hand_tuned.by_script(machine)
    FAULTS["ksm"](machine)
    assess(rt)
    ran = rt.step("assess", rt_assess_fail_on=least or "grave")
    assert ("ksm" in ran.error, bool(ran.error)) == (bool(fails), fails is not False)
    # An attempt that fails leaves nothing of the one before.
    assert [(rt.folder / "node1" / name).exists() for name in ("assessment.json", "suggested.yml")] == [bool(least)] * 2


def test_a_capture_shows_the_other_ways_to_isolate_and_to_stay_awake(rt, machine):
    hand_tuned.by_tuned(machine, "cpu-partitioning")
    del machine["dev/cpu_dma_latency"]
    machine["proc/sys/kernel/watchdog"], machine["proc/sys/kernel/watchdog_cpumask"] = 1, "0-3"
    for cpu in range(4, 8):
        machine[f"{CPU}/cpu{cpu}/cpuidle/state2/disable"] = 1
    assert not assess(rt, rt_sysroot=rt.capture()).keys() & FAULTS.keys()
    assert not_checked(rt).keys() & FAULTS.keys() == {"threads-on-isolated-cpus"}


@pytest.mark.parametrize("has_manifest", [True, False])
def test_a_capture_gives_its_hosts_findings_and_does_not_pass_what_it_lacks(rt, machine, tmp_path, has_manifest):
    hand_tuned.by_script(machine)
    for name in ("swap", "governor", "irqs-on-isolated-cpus", "rt-throttling"):
        FAULTS[name](machine)
    live = assess(rt).keys() & FAULTS.keys()
    archive = repack(rt.capture(), tmp_path / "copy.tar.gz", {} if has_manifest else {"capture.json": None})
    assert assess(rt, rt_sysroot=archive).keys() & FAULTS.keys() == live
    unknown = not_checked(rt).keys() & FAULTS.keys()
    assert unknown == {
        "threads-on-isolated-cpus",
        *(() if has_manifest else ["numa-balancing", "irqbalance", "idle-states"]),
    }
