"""Interrupts that stay where they belong."""

import errno
import json
import re
import time

import corpus
import pytest
from ansible_collections.quietcore.linux.plugins.module_utils._machine.devices.interrupts import queue_of
from fake.machine import IRQBALANCE, IRQS

PIN = [{"device": "lan7", "queue": 1, "cpus": 6, "priority": 60}]


def cpus(machine, *numbers):
    return [machine[f"proc/irq/{number}/smp_affinity_list"] for number in numbers]


def test_a_pin_follows_its_device_and_queue_through_a_driver_reload(rt, machine):
    machine.add_thread(6_000_000, "irq/62-lan7-rx-1", 0, priority=50)
    rt.settle(rt_irq_pins=PIN)
    assert (cpus(machine, 61, 62), machine.priority("irq/62-lan7-rx-1")) == (["0-4", "6"], 60)
    machine.set_irqs({74: "lan7-rx-0", 75: "lan7-rx-1"})
    machine.add_thread(6_000_000, "irq/75-lan7-rx-1", 0, priority=50)
    assert "interrupts of lan7 queue 1: is IRQ 75 (lan7-rx-1) on CPU 0-7" in rt.step("audit").text
    rt.event()
    assert (cpus(machine, 74, 75), machine.priority("irq/75-lan7-rx-1")) == (["0-4", "6"], 60)
    assert machine["run/quietcore/pinned-irqs"] == "75"
    assert not rt.step("audit").error


def test_a_late_device_is_pending_until_it_appears(rt, machine):
    assert "no such interrupt exists now" in rt.settle(rt_irq_pins=[{"device": "lan9", "cpus": 2}]).text
    machine.set_irqs({80: "lan9"})
    rt.event()
    assert cpus(machine, 80) == ["2"]


def test_pinning_lan1_leaves_lan10_alone_and_dropping_the_pin_frees_it(rt, machine):
    rt.tune("irq", rt_irq_pins=[{"device": "lan1", "queue": 0, "cpus": 2}])
    assert cpus(machine, 70, 71) == ["2", "0-4"]
    rt.tune("irq")
    assert cpus(machine, 70, 71) == ["0-4", "0-4"]


def test_a_virtio_nic_is_found_by_its_pci_device(rt, machine):
    device = "sys/devices/pci0000:00/0000:00:03.0"
    machine[f"{device}/msi_irqs/30"] = machine[f"{device}/msi_irqs/31"] = machine[f"{device}/virtio1/uevent"] = machine[
        "sys/class/net/eth0/uevent"
    ] = ""
    machine.link("sys/class/net/eth0/device", f"{device}/virtio1")
    machine.set_irqs({30: "virtio1-config", 31: "virtio1-input.0", 32: "virtio2-input.0"})
    rt.tune("irq", rt_irq_pins=[{"device": "eth0", "queue": "0", "cpus": "7"}])
    assert cpus(machine, 30, 31, 32) == ["0-4", "7", "0-4"]


@pytest.mark.parametrize(
    ("name", "device", "queue"),
    [
        ("i40e-ens1f0-TxRx-59", "ens1f0", 59),
        ("mlx5_comp13@pci:0000:19:00.1", "eth0", 13),
        ("mlx5_async0@pci:0000:19:00.1", "eth0", None),
        ("eth7-1", "eth7", 1),
        ("eth7", "eth7", None),
        ("nvme0q3", "0000:3e:00.0", 3),
        ("eth0:rx-2", "eth0", 2),
        ("eth0:safety-ce", "eth0", None),
        ("irdma-0000:3b:00.0-CEQ-3", "0000:3b:00.0", None),
    ],
)
def test_queue_numbers(name, device, queue):
    assert queue_of(name, device) == queue


@pytest.mark.parametrize(
    ("path", "variable"), [("etc/default/irqbalance", "IRQBALANCE_ARGS"), ("etc/sysconfig/irqbalance", "OPTIONS")]
)
def test_irqbalance_is_told_in_the_file_and_variable_that_its_unit_reads(rt, machine, path, variable):
    machine.add_unit(
        "irqbalance.service", IRQBALANCE.replace("etc/default/irqbalance", path).replace("IRQBALANCE_ARGS", variable)
    )
    machine[path] = f'IRQBALANCE_BANNED_CPUS=ff\n{variable}="--hintpolicy=ignore"'
    rt.tune("irq", rt_irq_pins=PIN, rt_irq_banned_cpus=1)
    settings = dict(line.split("=", 1) for line in machine[path].splitlines() if "=" in line)
    assert settings == {
        "IRQBALANCE_BANNED_CPULIST": "1,5-7",
        "IRQBALANCE_BANNED_CPUS": "",
        variable: '"--hintpolicy=ignore --policyscript=/usr/local/lib/quietcore/irqbalance-policy"',
    }


@pytest.mark.parametrize("code", [errno.EIO, errno.EPERM])
def test_an_unmovable_irq_is_listed_and_is_no_drift(rt, machine, code):
    rt.refused["/proc/irq/24/smp_affinity_list"] = code
    assert "IRQ 24 (virtio0-config) on CPU 0-7" in rt.settle().text
    assert cpus(machine, 24, 61) == ["0-7", "0-4"]
    assert not rt.step("audit").error
    assert "conflict" in rt.tune(rt_irq_pins=[{"name": "virtio0-*", "cpus": 1}]).text


def test_a_move_that_waits_is_drift_only_if_the_irq_still_fires_there(rt, machine, monkeypatch):
    rt.settle()
    machine["proc/irq/61/effective_affinity_list"] = 6
    monkeypatch.setattr(time, "sleep", lambda _seconds: None)
    ran = rt.step("audit")
    assert (ran.error, "moves at its next interrupt: IRQ 61" in ran.text) == ("", True)
    monkeypatch.setattr(time, "sleep", lambda _seconds: machine.set_irqs(IRQS, counts={61: {6: 9}}))
    assert "still firing there" in rt.step("audit").text


@pytest.mark.parametrize(
    ("pin", "cause"),
    [
        ({"cpus": 1}, "give a device"),
        ({"device": "lan7"}, "give either cpus"),
        ({"device": "../x", "cpus": 1}, "an interface"),
        ({"device": "lan7", "cpus": 9}, "absent"),
    ],
)
def test_bad_pins(rt, pin, cause):
    assert cause in rt.refusal(rt_irq_pins=[pin])


@corpus.each("interrupts/*-80cpu-*.txt")
@pytest.mark.parametrize("machine", [{"cpus": 80, "irqs": {}}], indirect=True)
def test_an_audit_of_a_real_machine_that_we_never_tuned_blames_no_managed_irq(rt, machine, path):
    machine["proc/interrupts"] = path.read_text()
    captured = json.loads(path.with_suffix(".affinity.json").read_text())
    for number, files in captured["irq"].items():
        managed = re.search(rf"^ *{number}:.*(nvme.q[1-9]|megasas)", machine["proc/interrupts"], re.MULTILINE)
        machine[f"proc/irq/{number}/smp_affinity_list"] = files["smp_affinity_list"] if managed else "0-10"
    rt.step("audit", ["irq"], rt_isolated_cpus="11-79")
    row = next(row for row in rt.report("audit")["settings"] if row["target"] == "interrupts")
    assert "nvme0q58" in row["note"]
    assert row["state"] == "blocked"


@pytest.mark.parametrize(
    ("row", "name"),
    [
        ("BRCM STB PCIe MSI 524288 Edge      xhci_hcd", "xhci_hcd"),
        ("Hyper-V PCIe MSI 134250496-edge      mlx5_comp0@pci:0001:00:02.0", "mlx5_comp0@*"),
        ("GICv2 158 Level     mmc1, mmc0", "mmc0"),
        ("GICv2 158 Level     mmc1, mmc0", "mmc1, mmc0"),
        ("IO-APIC  16-fasteoi   ehci_hcd:usb1, i801_smbus", "i801*"),
    ],
)
def test_a_pin_by_name_finds_each_handler_behind_any_chip(rt, machine, row, name):
    machine["proc/interrupts"] = machine["proc/interrupts"].replace("PCI-MSI 61-edge      lan7-rx-0", row)
    rt.tune("irq", rt_irq_pins=[{"name": name, "cpus": 2}])
    assert cpus(machine, 61, 62) == ["2", "0-4"]


@pytest.mark.parametrize(
    ("driver", "names"), [("igb", ["enp3s0", "enp3s0-TxRx-0"]), ("tg3", ["enp3s0-tx-0", "enp3s0-rx-1"])]
)
def test_the_first_queue_of_a_pci_device_is_not_its_link_interrupt(rt, machine, driver, names):
    device = "sys/bus/pci/devices/0000:03:00.0"
    for path in (f"{device}/msi_irqs/30", f"{device}/msi_irqs/31", f"{device}/net/enp3s0/uevent"):
        machine[path] = ""
    machine[f"sys/bus/pci/drivers/{driver}/bind"] = ""
    machine.link(f"{device}/driver", f"sys/bus/pci/drivers/{driver}")
    machine.set_irqs(dict(enumerate(names, 30)))
    rt.tune("irq", rt_irq_pins=[{"device": "0000:03:00.0", "queue": 0, "cpus": 7}])
    assert cpus(machine, 30, 31) == ["0-4", "7"]
