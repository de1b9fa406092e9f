"""Guests whose gates fail, under Ansible itself, with hypervisors that can and cannot be used."""

import json

from fake.machine import FakeMachine
from lab import plays
from lab.plays import LOCAL


def test_no_hypervisor_keeps_its_guests_from_being_judged(tmp_path):
    kvm = FakeMachine(tmp_path / "kvm").create()
    for number, name in ((7_000_000, "a"), (7_000_001, "b")):
        kvm[f"run/libvirt/qemu/{name}.pid"] = number
        kvm.add_thread(number, "CPU 1/KVM", 5 + number % 2, 1, kernel=False)
    (tmp_path / "ssh").write_text("#!/bin/sh\necho no route >&2; exit 255")
    (tmp_path / "ssh").chmod(0o755)
    lines = [
        "[rt_hypervisors]",
        f"kvm {LOCAL} rt_fixture_root={kvm.root} rt_domain_uri=test:///default"
        " rt_domains=\"[{'name': 'a'}, {'name': 'b'}]\"",
        f"down ansible_ssh_executable={tmp_path}/ssh rt_domains=\"[{{'name': 'c'}}]\"",
        "wrong ansible_connection=absent rt_domains=\"[{'name': 'd'}]\"",
        "[rt_guests]",
    ]
    for name in "abcd":
        guest = FakeMachine(tmp_path / name).create(cpus=2)
        guest.update(cyclictest={"maxima": {"1": 9 if name == "c" else 99}})
        lines.append(f"{name} {LOCAL} rt_fixture_root={guest.root}")
    (tmp_path / "hosts.ini").write_text("\n".join(lines))
    settings = {"rt_verify_require_tuning": False, "rt_verify_cpus": 1, "rt_verify_duration": 1}
    played = plays.play(
        "verify", tmp_path / "hosts.ini", "--limit", "rt_guests", cwd=tmp_path, rt_max_latency_us=70, **settings
    )
    assert (played.status, "Traceback" in played, "var/lib/quietcore" in kvm) == (2, False, False)
    for name, why in zip("abcd", ("libvirt", "libvirt", "down: it is unreachable", "wrong: a task")):
        report = json.loads((tmp_path / f"rt-reports/{name}/latency.json").read_text())
        over = [] if name == "c" else ["CPU 1: cyclictest measured 99 us, over the limit of 70 us"]
        assert (report["reasons"], report["passed"]) == (over, name == "c")
        assert any(why in note for note in report["notes"]), report["notes"]
    summary = json.loads((tmp_path / "rt-reports/summary.json").read_text())
    assert [name for name, host in summary["hosts"].items() if not host["fault"]] == ["c"]
