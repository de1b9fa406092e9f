"""Copies of real machines get the findings that their files bear out, and no others."""

import json
import tarfile

import corpus
import yaml
from fake.machine import FakeMachine

# Several have more NUMA nodes than sockets by their make, are guests, or lack files that their machines had.
FINDINGS = {
    "arm-bigLITTLE-phone-8cpu": "no-isolation governor",
    "armv7-2cpu": "governor",
    "core-i7-1165g7-laptop": "no-isolation governor thermal-throttling firmware-idle-states",
    "core-i7-1370p-hybrid": "preempt-rt no-isolation governor",
    "epyc-7451-2s-8nodes": "no-isolation firmware-idle-states",
    "invented-two-nodes": "",
    "kunpeng-arm64-128cpu-4nodes": "preempt-rt no-isolation",
    "kvm-guest-offline-cpus": "no-isolation",
    "opteron-6276-4s-8nodes": "",
    "power7-64cpu-smt4": "",
    "s390-lpar-drawer": "no-isolation",
    "skylake-vm-32bit-pci-domain": "no-isolation",
    "xeon-e5-2680-2s-nics-nvme": "firmware-idle-states",
    "xeon-e5-2680v3-cpu0-node0-offline": "no-isolation",
    "xeon-e5472-buggy-numa": "",
    "xeon-silver-4108-2s-smt-nics": "preempt-rt no-isolation",
}


@corpus.each("topologies/*.json")
def test_a_real_machine_has_no_false_alarm_and_can_be_planned(rt, path, tmp_path):
    copy = FakeMachine(tmp_path / "copy")
    for name, text in json.loads(path.read_text()).get("files", {}).items():
        copy[name] = text
    if path.with_suffix(".tar.gz").exists():
        with tarfile.open(path.with_suffix(".tar.gz")) as archive:
            archive.extractall(copy.root)
    assert not rt.step("assess", rt_sysroot=str(copy.root)).error
    report = rt.report("assessment")
    assert {"rt-throttling", "driver-mgag200", "kernel-debugging"} <= {one["id"] for one in report["not_checked"]}
    if path.stem in FINDINGS:
        assert [one["id"] for one in report["findings"]] == FINDINGS[path.stem].split()
    suggested = yaml.safe_load((rt.folder / "node1/suggested.yml").read_text())
    assert not rt.step("plan", rt_sysroot=str(copy.root), **suggested).error
