"""What assess finds in the firmware's effects, the drivers and daemons, the kernel's build and the guests' pins."""

import errno
import gzip
import re
import shutil

import pytest
import yaml
from ansible_collections.quietcore.linux.plugins.module_utils._engine.survey import below_kernel
from ansible_collections.quietcore.linux.plugins.module_utils._machine.facts import read_machine
from ansible_collections.quietcore.linux.plugins.module_utils._machine.fixture import FixtureHost
from ansible_collections.quietcore.linux.plugins.module_utils._machine.host import Host
from ansible_collections.quietcore.linux.plugins.plugin_utils._assess.hardware import check_hardware
from ansible_collections.quietcore.linux.plugins.plugin_utils._assess.model import Fault, Fine, NotChecked
from ansible_collections.quietcore.linux.plugins.plugin_utils._capture.archive import unpack
from ansible_collections.quietcore.linux.plugins.plugin_utils._capture.checked_dump import CheckedDump
from fake import libvirt
from fake.below_kernel import CONFIG, TABLES, add_idle_state, enable_unit, make_sound, start_guest
from fake.captures import contents
from fake.machine import CPU

NODE = "sys/devices/system/node"
PINNED_GUEST = libvirt.xml("du", cputune="<vcpupin vcpu='1' cpuset='6'/>")


@pytest.fixture(autouse=True)
def sound(machine):
    make_sound(machine)


def results(host):
    facts = read_machine(host)
    return {one.id: one for one in check_hardware(facts, below_kernel.read_below_kernel(host, facts), {5, 6, 7})}


def of_kind(kind, host):
    return {name: one for name, one in results(host).items() if isinstance(one, kind)}


def faults(machine):
    return of_kind(Fault, FixtureHost(str(machine.root)))


def captured(rt, tmp_path):
    (folder := tmp_path / "unpacked").mkdir()
    unpack(rt.folder / rt.capture(), folder)
    return CheckedDump(str(folder))


def writes(path, value):
    return lambda machine: machine.__setitem__(path, value)


def cpu_is(machine, old, new):
    machine["proc/cpuinfo"] = machine["proc/cpuinfo"].replace(old, new)


def split_socket(machine):
    machine[f"{NODE}/node0/cpulist"], machine[f"{NODE}/node1/cpulist"] = "0-3", "4-7"


# A finding's id → what causes it, and words that it must have.
PLANTED = {
    "firmware-idle-states": (lambda one: add_idle_state(one, 2, "C6", 133), "133 ProcCStates MinProcIdlePower"),
    "firmware-speed": (lambda one: one.__delitem__(f"{CPU}/cpu0/cpufreq"), "ProcPwrPerf PowerRegulator"),
    "firmware-numa": (split_socket, "SubNumaCluster SubNumaClustering"),
    "firmware-iommu": (lambda one: one.__delitem__(f"{TABLES}/DMAR"), "ProcVirtualization IntelProcVtd"),
    "firmware-virtualisation": (lambda one: cpu_is(one, "vmx", ""), "ProcVirtualization LowLatency"),
    "thermal-throttling": (writes(f"{CPU}/cpu6/thermal_throttle/core_throttle_count", 3), "6"),
    "driver-mgag200": (writes("sys/module/mgag200/initstate", "live"), "rt_workload_drivers_off"),
    "driver-irdma": (writes("sys/module/irdma/initstate", "live"), "rt_workload_drivers_off"),
    "fwupd-refresh": (lambda one: enable_unit(one, "fwupd-refresh.timer"), "SMIs"),
    "speed-daemons": (lambda one: enable_unit(one, "tlp.service"), "tlp"),
    "kernel-debugging": (writes(CONFIG, "CONFIG_LOCKDEP=y"), "CONFIG_LOCKDEP"),
    "kernel-rt-group-scheduling": (writes(CONFIG, "CONFIG_RT_GROUP_SCHED=y"), "refuses"),
    "kvm-apicv": (writes("sys/module/kvm_intel/parameters/enable_apicv", "N"), "APICv"),
    "kvm-nx-huge-pages": (writes("sys/module/kvm/parameters/nx_huge_pages", "Y"), "Keep trust crash"),
    "guest-vcpu-pins": (lambda one: start_guest(one, "du", "0-1", ["0-7"]), "du"),
    "guest-emulator-pins": (lambda one: start_guest(one, "du", "0-7", ["6"]), "du emulatorpin"),
    "guest-hardware": (writes("etc/libvirt/qemu/du.xml", PINNED_GUEST), "du socket vmport"),
}


def test_a_sound_machine_passes_every_check(machine):
    assert set(of_kind(Fine, FixtureHost(str(machine.root)))) == set(PLANTED)


@pytest.mark.parametrize("name", PLANTED)
def test_a_planted_fault_is_named_alone(machine, name):
    plant, words = PLANTED[name]
    plant(machine)
    found = faults(machine)
    assert list(found) == [name]
    assert set(words.split()) <= set(re.findall(r"\w+", f"{found[name].what} {found[name].why} {found[name].fix}"))


def test_a_capture_has_the_same_findings_as_its_machine(rt, machine, tmp_path):
    for name in PLANTED.keys() - {"firmware-speed", "firmware-virtualisation"}:
        PLANTED[name][0](machine)
    for daemon in set(below_kernel.SPEED_DAEMONS) - {"tlp"}:
        enable_unit(machine, f"{daemon}.service")
    start_guest(machine, "du", "0-7", ["0-7"])
    config = (
        "CONFIG_KCSAN=y\nCONFIG_LOCKDEP=y\nCONFIG_DEBUG_OBJECTS=y\nCONFIG_IRQSOFF_TRACER=y\nCONFIG_RT_GROUP_SCHED=y\n"
    )
    (machine.root / "proc/config.gz").write_bytes(gzip.compress(f"{config}CONFIG_CMDLINE=hush\n".encode()))
    assert results(captured(rt, tmp_path)) == results(FixtureHost(str(machine.root)))
    assert len(faults(machine)) == len(PLANTED) - 2
    assert not re.search("hush|64055|94811234567168", "".join(contents(rt.folder / "node1/machine.tar.gz").values()))


def test_a_new_capture_shows_what_is_absent_and_an_older_one_does_not(rt, machine, tmp_path):
    dump = captured(rt, tmp_path)
    assert set(of_kind(Fine, dump)) == set(PLANTED)
    folder = tmp_path / "unpacked"
    for path in ("boot", "sys/module", "sys/firmware", f"{CPU}/cpu0/cpuidle", f"{CPU}/cpu0/cpufreq"):
        shutil.rmtree(folder / path)
    for path in (
        *folder.rglob("*_throttle_count"),
        *folder.rglob("physical_package_id"),
        folder / "captured-below-kernel",
    ):
        path.unlink()
    assert set(PLANTED) - set(of_kind(NotChecked, CheckedDump(str(folder)))) == {"firmware-virtualisation"}


def test_tune_takes_the_suggestions_and_the_findings_go(rt, machine):
    variables = {}
    for name in ("driver-mgag200", "driver-irdma", "fwupd-refresh", "speed-daemons"):
        PLANTED[name][0](machine)
    for fault in faults(machine).values():
        variables.setdefault(fault.variable, []).extend(
            ["irdma"] if fault.id == "driver-irdma" else fault.suggestion[fault.variable]
        )
    rt.tune("workload", rt_allow_disruption=True, **variables)
    assert faults(machine) == {}


@pytest.mark.parametrize(
    ("path", "names"),
    [
        ("/boot/config-*", ["kernel-debugging", "kernel-rt-group-scheduling"]),
        ("/run/libvirt/*", ["guest-vcpu-pins", "guest-emulator-pins"]),
        ("/proc/7000000/*", ["guest-vcpu-pins", "guest-emulator-pins"]),
        ("/etc/libvirt/*", ["guest-hardware"]),
        ("*_throttle_count", ["thermal-throttling"]),
        ("/sys/module/kvm*", ["kvm-apicv", "kvm-nx-huge-pages"]),
    ],
)
def test_what_cannot_be_read_is_not_checked(machine, unreadable, path, names):
    start_guest(machine, "du", "0-1", ["6"])
    machine["etc/libvirt/qemu/du.xml"] = libvirt.xml("du")
    host = FixtureHost(str(machine.root))
    facts = read_machine(host)
    unreadable(path, errno.EACCES)
    checked = check_hardware(facts, below_kernel.read_below_kernel(host, facts), {6})
    assert [one.id for one in checked if not isinstance(one, Fine)] == names


@pytest.mark.parametrize("change", [("vmx", "vmx hypervisor"), ("cpu family\t: 6", "CPU architecture: 8")])
def test_a_guest_or_an_arm_machine_has_no_findings_about_a_pcs_firmware(machine, change):
    cpu_is(machine, *change)
    assert not [name for name in results(FixtureHost(str(machine.root))) if name.startswith(("firmware", "kvm"))]


@pytest.mark.parametrize(("model", "fix"), [("AMD EPYC 7451", None), ("AMD EPYC 7452", "NumaNodesPerSocket")])
def test_a_cpu_that_always_has_several_nodes_is_no_fault_of_the_firmware(machine, model, fix):
    cpu_is(machine, "GenuineIntel", f"AuthenticAMD\nmodel name\t: {model} 32-Core Processor")
    split_socket(machine)
    assert [fix in one.fix for one in faults(machine).values()] == [True] * bool(fix)


@pytest.mark.parametrize(
    ("files", "severities"),
    [
        ({CONFIG: "CONFIG_LOCKDEP_SUPPORT=y\n# CONFIG_LOCKDEP is not set"}, []),
        ({CONFIG: "CONFIG_LOCKDEP=y\nCONFIG_IRQSOFF_TRACER=y"}, ["high"]),
        ({CONFIG: "CONFIG_IRQSOFF_TRACER=y", "proc/config.gz": "\x1f damaged"}, ["low"]),
        ({CONFIG: "CONFIG_RT_GROUP_SCHED=y", "proc/sys/kernel/sched_rt_runtime_us": -1}, ["low"]),
        ({CONFIG: "CONFIG_RT_GROUP_SCHED=y\nCONFIG_RT_GROUP_SCHED_DEFAULT_DISABLED=y"}, []),
        ({CONFIG: "CONFIG_DRM_MGAG200_DISABLE_WRITECOMBINE=y", "sys/module/mgag200/initstate": "live"}, []),
        ({f"{CPU}/cpu0/cpuidle/state2/name": "C6", f"{CPU}/cpu0/cpuidle/state2/disable": 1}, []),
    ],
)
def test_what_is_switched_off_or_worked_around_counts_for_less(machine, files, severities):
    for path, value in files.items():
        machine[path] = value
    assert [one.severity for one in faults(machine).values()] == severities


def test_no_mitigation_guard_against_heat_or_built_in_driver_is_suggested_away(machine):
    enable_unit(machine, "thermald.service")
    machine["sys/module/kvm/parameters/nx_huge_pages"] = "Y"
    machine["sys/module/mgag200/parameters/modeset"] = -1
    assert [one.suggestion for one in faults(machine).values()] == [None] * 3


@pytest.mark.parametrize(
    ("emulator", "vcpus", "priority", "names"),
    [
        ("0-1", ["5", "6"], 1, []),
        ("0-4", ["0-4", "0-4"], 0, []),
        ("7", ["5", "6"], 1, []),
        ("6", ["5", "6"], 1, ["guest-emulator-pins"]),
        ("0-1", ["5-6", "5-6"], 0, ["guest-vcpu-pins"]),
        ("0-7", [], 0, []),
    ],
)
def test_only_threads_that_float_or_share_a_real_time_cpu_are_faults(machine, emulator, vcpus, priority, names):
    start_guest(machine, "du", emulator, vcpus, priority)
    assert list(faults(machine)) == names


def test_it_runs_no_command_and_reads_nothing_that_interrupts_a_cpu(machine, monkeypatch):
    machine["run/libvirt/libvirt-sock"] = ""
    host = FixtureHost(str(machine.root))
    facts = read_machine(host)
    paths = []
    read = Host.read_bytes
    monkeypatch.setattr(Host, "read_bytes", lambda one, path, *more: paths.append(path) or read(one, path, *more))
    below_kernel.read_below_kernel(host, facts)
    assert paths
    assert not re.search("energy_perf|cur_freq|cpuinfo|msr|temp|cppc|sock$", "\n".join(paths), re.MULTILINE)
    assert machine.calls() == []


def test_assess_reports_them_and_suggests_every_name_in_one_list(rt, machine):
    for name in ("driver-mgag200", "driver-irdma", "fwupd-refresh", "speed-daemons"):
        PLANTED[name][0](machine)
    for copy in (None, rt.capture()):
        assert not rt.step("assess", rt_sysroot=copy).error
        assert {"driver-irdma", "speed-daemons"} <= {one["id"] for one in rt.report("assessment")["findings"]}
        suggested = yaml.safe_load((rt.folder / "node1/suggested.yml").read_text())
        assert suggested["rt_workload_drivers_off"] == ["mgag200"]
        assert suggested["rt_workload_services_off"] == ["fwupd-refresh.timer", "tlp.service"]
