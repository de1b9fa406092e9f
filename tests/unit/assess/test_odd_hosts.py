"""assess on hosts that hide a reading, or give an odd one, and what it advises next."""

import errno

import pytest
import yaml
from fake import hand_tuned
from fake.machine import CPU

pytestmark = pytest.mark.parametrize("machine", [{"realtime": True}], indirect=True, ids=[""])


def assess(rt, **variables):
    """Each finding's text by its id, and the ids of what was not checked."""
    assert not rt.step("assess", **variables).error
    report = rt.report("assessment")
    return {one["id"]: one["what"] for one in report["findings"]}, {one["id"] for one in report["not_checked"]}


@pytest.mark.parametrize("text", ["", "(null)"])
def test_a_knob_with_no_value_is_not_checked(rt, machine, text):
    hand_tuned.by_tuned(machine, "realtime")
    knobs = {
        "vm-stat-interval": "proc/sys/vm/stat_interval",
        "rt-throttling": "proc/sys/kernel/sched_rt_runtime_us",
        "default-irq-affinity": "proc/irq/default_smp_affinity",
        "idle-states": f"{CPU}/cpu6/cpuidle/state2/latency",
        "governor": f"{CPU}/cpu6/cpufreq/scaling_governor",
        "ksm": "sys/kernel/mm/ksm/run",
    }
    for path in knobs.values():
        machine[path] = text
    assert knobs.keys() <= assess(rt)[1]


def test_what_is_hidden_is_neither_fine_nor_a_fault(rt, machine, unreadable):
    hand_tuned.by_tuned(machine, "cpu-partitioning")
    machine["proc/sys/kernel/osrelease"] = "6.12.0-rt"
    del machine["sys/devices/virtual/workqueue/cpumask"]
    unreadable("/proc/irq/61/smp_affinity_list", errno.EACCES)
    assert {"fair-server", "workqueues", "irqs-on-isolated-cpus"} <= assess(rt)[1]


def test_a_capture_says_that_a_program_may_limit_idle_states(rt, machine):
    hand_tuned.by_script(machine)
    machine[f"{CPU}/cpu6/power/pm_qos_resume_latency_us"] = 0
    assert "cpu_dma_latency" not in assess(rt)[0]["idle-states"]
    assert "unless a program holds /dev/cpu_dma_latency" in assess(rt, rt_sysroot=rt.capture())[0]["idle-states"]
    machine["proc/cmdline"] += " cpuidle.off=1"
    assert "idle-states" not in assess(rt)[0]


def test_the_arguments_of_devices_outlive_tuned_and_huge_pages_are_given_once(rt, machine):
    hand_tuned.by_tuned(machine, "realtime")
    needed = "iommu.passthrough=1 pci=realloc vfio-pci.ids=8086:154c net.ifnames=0"
    machine["proc/cmdline"] += f" hugepagesz=2M hugepages=64 {needed} password=hunter2"
    machine["sys/devices/system/node/node0/hugepages/hugepages-2048kB/nr_hugepages"] = 64
    assess(rt)
    suggested = yaml.safe_load((rt.folder / "node1/suggested.yml").read_text())
    assert (suggested["rt_boot_extra_args"], suggested["rt_memory_hugepages"][0]["count"]) == (needed, 64)
    assert not rt.step("plan", **suggested).error


def test_the_advice_is_the_command_that_plans_the_host(rt):
    text = rt.step("assess", inventory_file="my hosts", ansible_inventory_sources=["my hosts"]).text
    command = f"ansible-playbook -i 'my hosts' quietcore.linux.plan -e rt_target=node1 -e @{rt.folder}/node1/suggested"
    assert command in text


def test_a_capture_shows_an_isolated_cpuset(rt, machine):
    machine["sys/fs/cgroup/cpuset.cpus.isolated"] = "6-7"
    assert "no-isolation" not in assess(rt, rt_sysroot=rt.capture())[0]
    assert rt.report("assessment")["isolated_cpus"] == [6, 7]
