"""An x86 CPU has about 200 interrupt vectors, and a server can have far more interrupts."""

import errno
import re

import corpus
import pytest
from fake.machine import CPU


def queues(count):
    return {100 + number: f"lan7-rx-{number}" for number in range(count)}


def housekeeping(rt, **variables):
    assert not rt.step("plan", rt_isolated_cpus="auto", rt_kernel_install=False, **variables).error
    return rt.report("plan")["housekeeping_cpus"]


@pytest.mark.parametrize(("count", "cpus"), [(190, [0]), (191, [0, 1]), (600, [0, 1, 2, 3])])
def test_auto_keeps_a_vector_for_each_interrupt(rt, machine, count, cpus):
    machine.set_irqs({**queues(count), 1: "nvme0q1"})
    assert housekeeping(rt) == cpus


def test_other_architectures_have_no_such_limit(rt, machine):
    machine["proc/cpuinfo"] = "CPU architecture: 8"
    machine.set_irqs(queues(600))
    assert housekeeping(rt) == [0]


@pytest.mark.parametrize(("first", "later", "cpus"), [(200, 10, [0, 1]), (10, 200, [0])])
def test_a_tuned_host_keeps_its_layout_while_interrupts_come_and_go(rt, machine, first, later, cpus):
    machine.set_irqs(queues(first))
    rt.tune(rt_isolated_cpus="auto")
    machine.set_irqs(queues(later))
    assert housekeeping(rt) == cpus
    assert housekeeping(rt, rt_housekeeping_cores=3) == [0, 1, 2]


@corpus.each("interrupts/*[0-9][0-9]cpu-*.txt")
def test_auto_leaves_room_for_every_vector_of_a_server(rt, machine, path):
    header, *rows = path.read_text().splitlines()
    count = len(header.split())
    del machine[CPU], machine["sys/devices/system/node"]
    machine.create(cpus=count, threads=2, nodes=2, irqs={})
    machine["proc/interrupts"] = path.read_text()
    devices = [row for row in rows if re.match(r" *\d+:", row) and not re.search(r"nvme\d+q[1-9]|megasas|mpt3", row)]
    cpus = len(housekeeping(rt))
    assert max(len(devices) - 10, 0) / 200 <= cpus <= len(devices) / 190 + 4


@pytest.mark.parametrize("machine", [{"irqs": queues(200)}], indirect=True)
def test_an_interrupt_that_found_no_vector_fails_although_its_mask_is_right(rt, machine):
    assert "200 interrupts need the vectors of 2 CPUs" in rt.settle(rt_isolated_cpus="1-7").text
    assert not rt.step("audit").error
    machine["proc/irq/299/effective_affinity_list"] = 6
    audit = rt.step("audit")
    assert (bool(audit.error), "IRQ 299 (lan7-rx-199) on CPU 6" in audit.text) == (True, True)
    assert "no interrupt vector left" in rt.tune().text


def test_a_move_that_found_no_vector_is_tried_again(rt, machine):
    rt.refused["/proc/irq/61/smp_affinity_list"] = errno.ENOSPC
    assert "no interrupt vector left" in rt.settle().text
    assert (bool(rt.step("audit").error), rt.tune().changed) == (True, False)
    del rt.refused["/proc/irq/61/smp_affinity_list"]
    rt.tune()
    assert (machine["proc/irq/61/smp_affinity_list"], rt.step("audit").error) == ("0-4", "")
