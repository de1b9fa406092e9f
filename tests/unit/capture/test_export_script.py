"""The exported script, run by real shells: it leaves a machine as tune does."""

import re
import shutil

import pytest
from fake import exported
from fake.driver import Driver
from fake.exported import SCRIPT, export, run_script
from fake.machine import CPU, IRQS, SWAPS, FakeMachine

NAMES = {
    **IRQS,
    **{40: "dwc3, can0", 41: "dwc3", 42: "vfio-msix[0](0000:3b:00.1)", 43: "sec#1", 44: "spi/adc", 45: "PCIe PME"},
    **{46: "a,b", 47: "twin", 48: "twin", 49: "", 50: "$(id) 'x' \\n", 51: "tty1", 53: "tty2", 54: "tty3", 55: "10"},
    **{56: "1e1", 80: "virtio3-config", 81: "virtio3-input.0", 82: "virtio3-input.1", 90: "pl011", 91: "mmc0, rtc"},
}
IRQ_THREADS = ["40-dwc3", "40-can0", "40-s-can0", "41-dwc3", "43-sec#1", "44-spi/adc", "45-PCIe PME", "62-lan7-rx-1"]
IRQ_THREADS += ["4-other", "47-twin", "48-twin", "51-tty1", "53-tty2", "81-virtio3-input.0", "91-rtc"]
POOL = "sys/devices/system/node/node0/hugepages/hugepages-2048kB/nr_hugepages"
POLICY = "sys/module/pcie_aspm/parameters/policy"


def pins(*entries, **variables):
    return {"rt_irq_pins": [{"cpus": 6, **entry} for entry in entries], **variables}


INVENTORIES = {
    "standard": {},
    "aggressive": {"rt_profile": "aggressive", "rt_power_smt": False, "rt_scheduler_console_loglevel": 1},
    "knobs": {
        "rt_sysctl": {"kernel.panic": 5, "kernel.sched_latency_ns": 7},
        "rt_sysfs": {"/sys/kernel/odd name": "$(id) 'x'", "/sys/kernel/lane[!1]/*": 1, "/sys/kernel/as[is]": 2},
        "rt_scheduler_thread_priorities": {"ksoftirqd": 9, "rcub": 4},
        "rt_memory_hugepages": [{"size": "2M", "count": 8}],
    },
    "shared": pins({"device": "can0", "priority": 70}, {"name": "rtc", "cpus": 7, "priority": 60}),
    "shared by name": pins({"name": "can0", "priority": 70}, {"name": "twin", "cpus": 5, "priority": 61}),
    "odd names": pins(
        *({"name": name} for name in ("vfio-msix[0](0000:3b:00.1)", "a,b", "$(id) 'x' \\n", "irq 49", "10", "pl011")),
        *({"name": name, "cpus": 7, "priority": 80} for name in ("sec", "spi/adc", "PCIe PME")),
    ),
    "patterns": pins({"name": "tty[!3]", "priority": 70}, {"name": "tty[2-3]", "cpus": 7}, {"name": "*(0000:3?:*"}),
    "devices": pins(
        {"device": "lan7", "queue": 1, "priority": 70},
        {"device": "lan1", "queue": 0, "cpus": 5},
        {"device": "eth3", "queue": 0, "cpus": 7, "priority": 71},
        {"device": "eth3", "name": "*config", "cpus": 1},
        {"device": "0000:00:09.0", "cpus": "2-3"},
    ),
    "skipped": pins(
        {"name": "tty1", "priority": 70},
        {"name": "tty2", "priority": 71},
        {"name": "tty3"},
        rt_skip=["interrupts of tty[13]", "IRQ threads of tty2"],
    ),
}


@pytest.fixture(params=exported.SHELLS)
def shell(request):
    if not shutil.which(request.param):
        pytest.skip(f"{request.param} is not installed")
    return request.param


def board(root, realtime=True):
    machine = FakeMachine(root).create(irqs=NAMES, realtime=realtime)
    table = machine["proc/interrupts"].replace("PCI-MSI 90-edge", "GICv2  33 Level")
    machine["proc/interrupts"] = table.replace("PCI-MSI 91-edge", "pinctrl bank 2   7 Edge") + "\n ERR:          0"
    for number, name in enumerate([*(f"irq/{one}" for one in IRQ_THREADS), "rcub/0", "rcub/1"]):
        machine.add_thread(6_000_000 + number, name, 0, priority=50)
    for number, name in enumerate(["irq/40-user", "ksoftirqd/6) S"]):
        machine.add_thread(7_000_000 + number, name, 0, kernel=False)
    for path in ("odd name", "lane0/a", "lane1/a", "lane2/b", "as[is]", "asi", "debug/sched/latency_ns"):
        machine[f"sys/kernel/{path}"] = 0
    for cpu, (name, latency) in {5: ("POLL", 2), 6: ("WFI", 90)}.items():
        machine[f"{CPU}/cpu{cpu}/cpuidle/state0/name"] = name
        machine[f"{CPU}/cpu{cpu}/cpuidle/state1/latency"] = latency
    for number in (80, 81, 82):
        machine[f"sys/devices/pci0/0000:00:03.0/msi_irqs/{number}"] = "msix"
    machine["sys/devices/pci0/0000:00:03.0/virtio3/net/eth3/address"] = "52:54:00:00:00:03"
    machine.link("sys/class/net/eth3", "sys/devices/pci0/0000:00:03.0/virtio3/net/eth3")
    machine.link("sys/class/net/eth3/device", "sys/devices/pci0/0000:00:03.0/virtio3")
    machine["sys/devices/pci0/0000:00:09.0/irq"] = 48
    for address in ("0000:00:03.0", "0000:00:09.0"):
        machine.link(f"sys/bus/pci/devices/{address}", f"sys/devices/pci0/{address}")
    machine["proc/irq/70/smp_affinity_list"] = 2
    machine[f"{CPU}/smt/control"] = "notsupported"
    machine[POOL] = 20
    machine["proc/sys/kernel/printk"] = 7
    # The kernel will not move the timer's interrupt.
    (root / "proc/irq/0/smp_affinity_list").chmod(0o444)
    return machine


def kernel_state(machine):
    state = machine.snapshot("etc", "var", "usr", "boot", "proc/sys/kernel/random")
    return {path: content and content.strip() for path, content in state.items()}


@pytest.mark.parametrize(("name", "realtime"), [*((name, True) for name in INVENTORIES), ("standard", False)])
def test_the_script_leaves_the_machine_as_tune_does(tmp_path, monkeypatch, shell, name, realtime):
    scripted, tuned = (board(tmp_path / folder, realtime) for folder in ("scripted", "tuned"))
    before = kernel_state(scripted)
    with monkeypatch.context() as patch:
        folder = export(Driver(scripted, tmp_path / "one", patch), tmp_path / "export", **INVENTORIES[name])
    done = run_script(scripted, folder, shell)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    Driver(tuned, tmp_path / "other", monkeypatch).tune(rt_allow_disruption=True, **INVENTORIES[name])
    assert before != kernel_state(scripted) == kernel_state(tuned)
    assert scripted["run/quietcore/fixed-irqs"] == "0"
    calls = scripted.calls()
    assert (run_script(scripted, folder, shell).returncode, scripted.calls()) == (0, calls)
    assert kernel_state(scripted) == kernel_state(tuned)


@pytest.fixture
def machine(tmp_path):
    return board(tmp_path / "root")


@pytest.mark.parametrize(("offered", "wanted"), [("ladder menu ", "ladder"), ("menu teo ", "menu")])
def test_the_images_own_kernel_decides_whether_it_gets_the_ladder_governor(
    rt, machine, tmp_path, shell, offered, wanted
):
    folder = export(rt, tmp_path / "export", rt_profile="aggressive")
    machine[f"{CPU}/cpuidle/available_governors"], machine[f"{CPU}/cpuidle/current_governor"] = offered, "menu"
    assert run_script(machine, folder, shell).returncode == 0
    assert machine[f"{CPU}/cpuidle/current_governor"] == wanted


def test_a_pin_moves_only_its_own_shared_interrupt_and_raises_its_primary_threads(rt, machine, tmp_path, shell):
    folder = export(rt, tmp_path / "export", **pins({"device": "can0", "queue": 0, "priority": 70}))
    assert run_script(machine, folder, shell).returncode == 0
    assert [machine[f"proc/irq/{number}/smp_affinity_list"] for number in (40, 41)] == ["6", "0-4"]
    names = ("40-dwc3", "40-can0", "40-s-can0", "40-user", "41-dwc3", "4-other")
    assert [machine.priority(f"irq/{name}") for name in names] == [70, 70, 50, 0, 50, 50]


def test_revert_lowers_each_thread_of_a_shared_interrupt(rt, machine):
    rt.tune("irq", **pins({"name": "can0", "priority": 70}))
    assert [machine.priority(f"irq/40-{name}") for name in ("dwc3", "can0")] == [70, 70]
    rt.revert()
    assert [machine.priority(f"irq/40-{name}") for name in ("dwc3", "can0")] == [50, 50]


def test_it_follows_interrupts_that_have_other_numbers_than_in_the_capture(rt, machine, tmp_path, shell):
    folder = export(rt, tmp_path / "export", **pins({"device": "lan7", "queue": 1}, {"device": "late0", "cpus": 7}))
    machine.set_irqs({61: "lan7-rx-1", 62: "lan7-rx-0", 63: "late0-tx", 64: "late01"})
    # Where the columns have another width, they are counted.
    machine["proc/interrupts"] = re.sub(" +", " ", machine["proc/interrupts"])
    assert run_script(machine, folder, shell).returncode == 0
    assert [machine[f"proc/irq/{number}/smp_affinity_list"] for number in range(61, 65)] == ["6", "0-4", "7", "0-4"]


def test_it_names_what_it_cannot_do_and_does_the_rest(rt, machine, tmp_path, shell):
    wishes = pins({"name": "tty*; id"}, {"name": "timer"}, {"device": "down0", "queue": 1}, rt_sysctl={"kernel.no": 1})
    folder = export(rt, tmp_path / "export", **wishes)
    (machine.root / "proc/sys/kernel/watchdog").chmod(0o444)
    done = run_script(machine, folder, shell)
    assert [line.partition(". ")[0] for line in done.stderr.splitlines()] == [
        "quietcore: cannot set /proc/sys/kernel/watchdog to 0",
        "quietcore: this kernel has no /proc/sys/kernel/no",
        "quietcore: there are no interrupts of tty*; id",
        "quietcore: cannot pin IRQ 0 to CPU 6",
    ]
    assert (done.returncode, machine["proc/irq/61/smp_affinity_list"]) == (1, "0-4")
    assert "interrupts of down0 queue 1" in (folder / "not-exported.txt").read_text()


def test_swap_with_a_space_in_its_name_goes_off(rt, machine, tmp_path, shell):
    machine["proc/swaps"] = SWAPS + "/my\\0401swap file 1024 0 -2"
    run_script(machine, export(rt, tmp_path / "export"), shell)
    assert machine.calls("swapoff") == ["swapoff /my 1swap"]


@pytest.mark.parametrize(
    ("line", "word", "acts"),
    [("ro quietcore.off", "start", False), ("ro", "stop", False), ("ro no.quietcore.off", "start", True)],
)
def test_the_rescue_switch_keeps_it_from_changing_anything(rt, machine, tmp_path, shell, line, word, acts):
    folder = export(rt, tmp_path / "export")
    machine["proc/cmdline"] = line
    before = machine.snapshot()
    assert run_script(machine, folder, shell, word).returncode == 0
    assert (machine.snapshot() != before, bool(machine.calls()), "run/quietcore" in machine) == (acts, acts, acts)


@pytest.mark.parametrize("stray", ["echo 1 >/proc/sys/x", "knobs 1 '/sys/a b'", "/usr/bin/chrt 1", "root=/"])
def test_a_script_that_could_reach_the_real_machine_is_not_run(rt, tmp_path, stray):
    script = (export(rt, tmp_path / "export") / SCRIPT).read_text()
    exported.confined(script, "dash")
    with pytest.raises(AssertionError):
        exported.confined(f"{script}{stray}\n", "dash")


@pytest.mark.parametrize(("variables", "fails"), [({}, False), ({"rt_power_aspm": False}, True)])
def test_aspm_that_the_firmware_keeps_fails_an_export_and_its_audit_only_where_it_is_asked_for(
    rt, machine, tmp_path, variables, fails
):
    del machine["run/systemd"]
    machine[POLICY] = "[default] performance"
    (machine.root / POLICY).chmod(0o444)
    rt.variables.update(rt_profile="aggressive", **variables)
    folder = export(rt, tmp_path / "export")
    machine["proc/cmdline"] = (folder / "cmdline").read_text().strip()
    machine[f"{CPU}/isolated"] = machine[f"{CPU}/nohz_full"] = "5-7"
    assert run_script(machine, folder).returncode == fails
    ran = rt.step("audit", rt_sysroot=rt.capture())
    assert (bool(ran.error), "Switch ASPM off in the firmware's setup" in ran.text) == (fails, True)
