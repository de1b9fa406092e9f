"""What ten times the input costs, in CPU time. The engine runs in this process, so no start-up flatters a ratio."""

import gc
import html
import json
import resource
import tempfile
import time
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

import pytest
from ansible_collections.quietcore.linux.plugins.filter.latency_result import latency_result
from ansible_collections.quietcore.linux.plugins.module_utils._engine.services.unattended import reapply
from ansible_collections.quietcore.linux.plugins.module_utils._machine.fixture import FixtureHost
from ansible_collections.quietcore.linux.plugins.module_utils._measure.stopped import last_wake_up
from ansible_collections.quietcore.linux.plugins.module_utils._measure.trace.events import parse
from ansible_collections.quietcore.linux.plugins.plugin_utils._report.page import render_page
from fake import exported, libvirt, outputs, traces
from fake.driver import Driver
from fake.machine import FakeMachine

from .costs import isolate_by_hand, queue_interrupts

ATTEMPTS = 3


def seconds(work):
    """Return the CPU seconds of a function, with the garbage collection of its own objects alone."""
    # A full collection of this process's other objects costs more than a small case, and falls only into large ones.
    gc.collect()
    gc.freeze()
    started = time.process_time()
    work()
    spent = time.process_time() - started
    gc.unfreeze()
    return spent


@contextmanager
def driver(**shape):
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        yield Driver(FakeMachine(Path(folder) / "root").create(**shape), Path(folder) / "reports", patch)


def pins(count):
    """Ten times the pins, among ten times the interrupts."""
    with driver(irqs={100 + number: f"lan7-rx-{number}" for number in range(count * 5)}) as rt:
        wishes = [{"device": "lan7", "queue": queue, "cpus": 1 + queue % 4} for queue in range(count)]
        tune = seconds(lambda: rt.tune("irq", rt_irq_pins=wishes))
        rt.machine.boot()
        boot = seconds(lambda: reapply(FixtureHost(str(rt.machine.root)), "boot"))
        assert rt.machine[f"proc/irq/{100 + count - 1}/smp_affinity_list"] == str(1 + (count - 1) % 4)
    return {"pins_tune": tune, "pins_boot": boot}


def sysctls(count):
    with driver() as rt:
        knobs = {f"net.example.knob{number}": 1 for number in range(count)}
        for name in knobs:
            rt.machine[f"proc/sys/{name.replace('.', '/')}"] = 0
        tune = seconds(lambda: rt.tune("scheduler", rt_sysctl=knobs))
        assert rt.machine[f"proc/sys/net/example/knob{count - 1}"] == "1"
        return {"sysctls_tune": tune, "sysctls_revert": seconds(rt.revert)}


def domains(count):
    with driver(cpus=count + 2) as rt:
        rt.machine["run/libvirt/libvirt-sock"] = ""
        virt, names = libvirt.Virt(), [f"guest{number}" for number in range(count)]
        for name in names:
            virt.connection.defineXML(libvirt.xml(name, vcpus=1).replace("'GiB'>1", "'MiB'>16"))
        original = virt.stored(names[-1])
        for unit in ("libvirtd.socket", "libvirtd.service"):
            rt.machine.add_unit(unit)
        rt.variables.update(rt_domain_uri=libvirt.URI, group_names=["rt_hypervisors"], rt_isolated_cpus="2-N")
        rt.tune("domain", rt_domains=[{"name": name, "cpus": 2 + number} for number, name in enumerate(names)])
        assert virt.stored(names[-1]) != original
        revert = seconds(rt.revert)
        assert virt.stored(names[-1]) == original
    return {"domains_revert": revert}


def blank_lines(count):
    texts = ["\n" * count + layout([9]) + "\n" * count for layout in outputs.LAYOUTS]
    return {"blank_lines": seconds(lambda: [latency_result(text) for text in texts * 10])}


def exported_script(cpus):
    """Ten times the CPUs, with ten times the kernel threads, interrupts and pins. The script runs under dash."""
    queues = range(cpus * 10)
    with driver(cpus=cpus, irqs={100 + queue: f"lan7-rx-{queue}" for queue in queues}, realtime=True) as rt:
        for queue in queues:
            rt.machine.add_thread(6_000_000 + queue, f"irq/{100 + queue}-lan7-rx-{queue}", 0, priority=50)
        wishes = [{"device": "lan7", "queue": cpu, "cpus": cpu, "priority": 70} for cpu in range(2, cpus, 2)]
        folder = exported.export(rt, rt.folder / "export", rt_isolated_cpus="2-N", rt_irq_pins=wishes)
        run = exported.prepare(rt.machine, (folder / exported.SCRIPT).read_text(), "dash")
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        assert run().returncode == 0
        spent = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
        assert rt.machine[f"proc/irq/{100 + cpus - 2}/smp_affinity_list"] == str(cpus - 2)
        assert rt.machine["stubs/script.log"].count("chrt") == 2 * (cpus - 2) + len(wishes)
    return {"exported_script": spent}


def page_seconds(folder, hosts):
    """Return the CPU seconds of report.html for that many hosts, each with a variant of node1's assessment."""
    assessment = (folder / "node1/assessment.json").read_text()
    assert "lan0-" in assessment
    names = [f"host{number}" for number in range(hosts)]
    for name in names:
        (folder / name).mkdir()
        # Hosts that are alike would share their part of the page, and flatter the ratio.
        (folder / name / "assessment.json").write_text(assessment.replace("lan0-", f"{name}lan-"))
    pages = []
    spent = seconds(lambda: pages.append(render_page(folder, dict.fromkeys(names, ""))))
    worst = json.loads(assessment)["findings"][0]
    assert names[-1] in pages[0]
    assert worst["why"] in html.unescape(pages[0])
    return spent


def assessed(size, *, cpus=32, irqs=300, hosts=20):
    """Return the CPU seconds of assess on one machine, and of the page for its hosts. `size` names what is varied."""
    with driver(cpus=cpus, threads=2, nodes=2, irqs=queue_interrupts(irqs), realtime=True) as rt:
        isolate_by_hand(rt.machine)
        assess = seconds(lambda: rt.step("assess"))
        assert rt.report("assessment")["isolated_cpus"] == list(range(4, cpus))
        return {f"assess_{size}": assess, f"page_{size}": page_seconds(rt.folder, hosts)}


def assessed_cpus(count):
    return assessed("cpus", cpus=count)


def assessed_irqs(count):
    return assessed("irqs", irqs=count)


def assessed_hosts(count):
    return {"page_hosts": assessed("hosts", hosts=count)["page_hosts"]}


def trace(count):
    """Ten times the wake-ups before a spike, and ten times the interrupts in it."""
    made = traces.Trace().cycles(count).sleep(task=("hog", 700, 0)).wake(preempts=False)
    for _interrupt in range(count):
        made.interrupt(61, "eth0", 2, after=9)
    late, spikes = made.end(), []
    data = made.text.encode()
    with tempfile.TemporaryDirectory() as folder:
        host = FixtureHost(folder)
        spent = seconds(
            lambda: spikes.append(last_wake_up(host, parse(data), 5, tool="cyclictest", us=late, usual_us=6))
        )
    assert {"hog", "eth0"} <= {part["name"] for part in spikes[0]["parts"]}
    return {"trace": spent}


def least(case, count):
    runs = [case(count) for _attempt in range(ATTEMPTS)]
    return {name: min(run[name] for run in runs) for name in runs[0]}


def ratios():
    found = {}
    for case, count in (
        *((pins, 6), (sysctls, 40), (domains, 20), (blank_lines, 1500), (exported_script, 32)),
        *((assessed_cpus, 32), (assessed_irqs, 300), (assessed_hosts, 50), (trace, 250)),
    ):
        with redirect_stdout(None):
            few, many = least(case, count), least(case, 10 * count)
        for name in few:
            print(f"{name:<15} {count:>4} -> {10 * count:<5} {few[name]:6.3f} -> {many[name]:6.3f} CPU-s", flush=True)
            found[f"growth_10x_{name}"] = many[name] / few[name]
    return found
