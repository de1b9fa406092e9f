"""The playbook assess through the real ansible-playbook, on an inventory without our groups."""

import json

from fake import hand_tuned
from fake.machine import FakeMachine
from lab import plays


def test_any_inventory_is_assessed_in_one_module_run_a_host_and_without_ssh_or_sudo(tmp_path):
    machine = FakeMachine(tmp_path / "root").create(realtime=True)
    hand_tuned.by_script(machine)
    machine["sys/kernel/mm/ksm/run"] = 1
    hosts = [
        "localhost",
        f"twin {plays.LOCAL}",
        "bare ansible_connection=local ansible_python_interpreter=/no/python",
        # Its ssh fails at once, with no connection.
        f"down ansible_ssh_executable={tmp_path}/ssh ansible_python_interpreter=/usr/bin/python3",
    ]
    (tmp_path / "ssh").write_text("#!/bin/sh\nexit 255\n")
    (tmp_path / "ssh").chmod(0o755)
    shared = f"[all:vars]\nrt_fixture_root={machine.root}\nansible_become_exe=/no/sudo"
    (tmp_path / "hosts.ini").write_text("\n".join([*hosts, shared]))
    stale = tmp_path / "rt-reports/down/assessment.json"
    stale.parent.mkdir(parents=True)
    stale.write_text("{}")
    played = plays.play("assess", tmp_path / "hosts.ini", "-vvv", cwd=tmp_path)
    summary = json.loads((tmp_path / "rt-reports/summary.json").read_text())["hosts"]
    statuses = {name: entry["status"] for name, entry in summary.items()}
    assert statuses == {"localhost": "ok", "twin": "ok", "bare": "failed", "down": "unreachable"}
    assert (summary["twin"]["findings"]["ksm"], "run capture" in summary["bare"]["fault"]) == ("medium", True)
    assert "localhost, twin:\n  isolated CPUs 4-7; " in played
    assert (played.module_runs, stale.exists(), (tmp_path / "rt-reports/report.html").exists()) == (4, False, True)


def test_the_role_leaves_a_page_with_every_host_even_where_it_fails(play, tmp_path):
    own = [{"hosts": "all", "gather_facts": False, "roles": ["quietcore.linux.rt_assess"]}]
    (tmp_path / "own.yml").write_text(json.dumps(own))
    (tmp_path / "rt-reports").mkdir()
    (tmp_path / "rt-reports/report.html").write_text("an older page")
    assert play(tmp_path / "own.yml", {"first": "", "second": ""}, rt_assess_fail_on="high").status == 2
    page = (tmp_path / "rt-reports/report.html").read_text()
    assert [word in page for word in ("first", "second", "No CPU is isolated", "older")] == [True, True, True, False]
