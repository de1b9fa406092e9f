"""rt_verify_require_tuning: false through the real ansible-playbook, on an inventory that has none of our groups."""

import json

from fake.machine import FakeMachine
from lab import plays

UNCHECKED = "the tuning was not checked"
AS_IT_IS = {"rt_verify_require_tuning": "false", "rt_max_latency_us": 70, "rt_verify_duration": 1}


def inventory(folder, *names):
    machines = [FakeMachine(folder / name).create() for name in names]
    lines = [f"{name} {plays.LOCAL} rt_fixture_root={folder / name}" for name in names]
    (folder / "hosts.ini").write_text("\n".join(["[cell]", *lines]))
    return machines


def test_the_playbook_gates_and_every_report_says_that_the_tuning_was_not_checked(tmp_path):
    good, slow = inventory(tmp_path, "good", "slow")
    slow.update(cyclictest={"maxima": {"6": 410}})
    variables = {**AS_IT_IS, "rt_target": "cell", "rt_prometheus_dir": "/var/lib/node"}
    played = plays.play("verify", tmp_path / "hosts.ini", cwd=tmp_path, **variables)
    reports = tmp_path / "rt-reports"
    hosts = json.loads((reports / "summary.json").read_text())["hosts"]
    assert (played.status, hosts["good"]["passed"], "measured 410 us" in hosts["slow"]["fault"]) == (2, True, True)
    assert UNCHECKED in played
    names = ["summary.json", "junit.xml", "report.html"]
    names += [f"{host}/{name}" for host in hosts for name in ("latency.json", "history.csv")]
    assert [name for name in names if UNCHECKED not in (reports / name).read_text()] == []
    for machine in (good, slow):
        assert 'quietcore_tuning_unchecked{playbook="verify"} 1' in machine["var/lib/node/quietcore_verify.prom"]


def test_the_role_gates_and_leaves_nothing_behind(tmp_path):
    (machine,) = inventory(tmp_path, "a")
    machine["sys/devices/system/cpu/isolated"] = "6-7"
    before = machine.snapshot()
    role = {"role": "quietcore.linux.rt_verify", **AS_IT_IS}
    (tmp_path / "own.yml").write_text(json.dumps([{"hosts": "cell", "gather_facts": False, "roles": [role]}]))
    played = plays.play(tmp_path / "own.yml", tmp_path / "hosts.ini", cwd=tmp_path)
    report = json.loads((tmp_path / "rt-reports/a/latency.json").read_text())
    assert (played.status, UNCHECKED in played, report["passed"], report["runs"][0]["cpus"]) == (0, True, True, [6, 7])
    assert machine.snapshot() == before
