"""Made-up measurements, written as verify writes them."""

import json
import random

from ansible_collections.quietcore.linux.plugins.plugin_utils._report import latency
from ansible_collections.quietcore.linux.plugins.plugin_utils._report.files import host_folder, write_report
from ansible_collections.quietcore.linux.plugins.plugin_utils._verify import causes, gate
from ansible_collections.quietcore.linux.plugins.plugin_utils._verify.limits import Limits


def thread(name, turn_us, cpu=6, priority=99, **other):
    """Return a thread as it is counted during a run."""
    counted = {"cpu": cpu, "name": name, "policy": "fifo" if priority else "other", "priority": priority}
    return {**counted, "us": turn_us, "turn_us": turn_us, "unit": "", **other}


def spike_of(*parts, cpu=6, silent_us=0):
    """Return a traced spike, from the kind, name, length and any details of each part."""
    start, listed = 0, []
    for kind, name, us, *details in parts:
        listed.append({"start_us": start, "us": us, "kind": kind, "name": name, **dict(*details)})
        start += us
    return {"cpu": cpu, "us": start, "silent_us": silent_us, "parts": listed}


def write_result(report_dir, host, worst, label="default", cpus=range(2, 8), intruder="hog", spike=None):
    chance, threads = random.Random(host + label), {}
    for cpu in cpus:
        histogram = {str(us): chance.randint(1, 1 + 300_000 // (us - 2) ** 3) for us in range(3, min(worst, 60))}
        threads[cpu] = {
            "histogram": histogram,
            "cycles": sum(histogram.values()) + (1 if worst < 400 else 90),
            "min": 3,
            "avg": 4,
            "max": worst,
            "cpu": cpu,
        }
    run = {
        "tool": "cyclictest",
        "scenario": "idle",
        "cpus": list(cpus),
        "seconds": 1,
        "interval_us": 200,
        "histogram_us": 400,
        "stop_us": None,
    }
    witness = {
        "threads": [thread(intruder, worst, cpu=cpus[0])],
        "interrupts": [],
        "smis": 0,
    }
    raw = {
        "status": 0,
        "out": "",
        "err": "",
        "json": json.dumps({"num_threads": len(cpus), "thread": threads}),
        "elapsed": 1,
    }
    raw.update(command=["cyclictest"], load=None, priority=95, stopped_early=False, witness=witness)
    verdict = gate.judge(run, raw, Limits({"cyclictest": 70}, {}, {}), {})
    machine = {
        "kernel": {"release": "6.1.0-9-rt-amd64", "realtime": True, "cmdline": ["quiet"]},
        "cores": [[cpu] for cpu in range(8)],
        "numa_nodes": {"0": list(range(8))},
        "uses": {str(cpu): "isolated" if cpu in cpus else "housekeeping" for cpu in range(8)},
    }
    if verdict.excesses:
        result = {"runs": [{**raw, "spike": spike}]}
        measurement = {"header": {"machine": {**machine, "virtual": False}}, "job": {"runs": [run]}, "result": result}
        verdict.entry.update(causes.explain(measurement, 0, verdict.entry))
    document = {
        **latency.blank(""),
        "passed": not verdict.excesses,
        "reasons": verdict.excesses,
        "limit_us": 70,
        "max_us": worst,
    }
    document.update(
        label=label,
        began="2000-01-01T00:00:00Z",
        machine=machine,
        runs=[{**verdict.entry, "files": ["cyclictest-idle.json"]}],
    )
    folder = host_folder(report_dir, host)
    for place in (folder, latency.label_folder(folder, label)):
        write_report(place / latency.REPORT, document)
