"""The playbooks through the real ansible-playbook, on fake machines."""

import json
import re
import shutil
import subprocess
import sys

import pytest
from fake import sriov
from fake.machine import FakeMachine
from lab import plays
from lab.places import PROJECT
from lab.plays import LOCAL


def report(folder, host, name):
    return json.loads((folder / f"rt-reports/{host}/{name}.json").read_text())


def test_ini_values_read_as_yaml_ones_do_and_a_refusal_fails_only_its_host(play, tmp_path):
    values = {"a": "3,6", "b": "3", "c": '"3, 6,"', "d": "[6,3]", "e": "'{{ 1 + 2 }}'", "f": "NONE", "bad": "3.6"}
    played = play("plan", {name: f"rt_isolated_cpus={value}" for name, value in values.items()})
    assert played.status == 2
    assert "bad:\n  FAILED: rt_isolated_cpus=3.6: a decimal number" in played
    assert [report(tmp_path, name, "plan")["isolated_cpus"] for name in "abcdef"] == [
        [3, 6],
        [3],
        [3, 6],
        [3, 6],
        [3],
        [],
    ]


def test_tags_choose_concerns_and_a_no_change_tune_is_one_module_run(play, tmp_path):
    hosts, machine = {"a": "rt_isolated_cpus=5-7"}, FakeMachine(tmp_path / "a")
    assert play("tune", hosts, "--tags", "something_else").changed == 0
    assert play("tune", hosts, "--tags", "rt_irq").changed == 1
    assert (machine["proc/irq/61/smp_affinity_list"], machine["proc/sys/kernel/watchdog"]) == ("0-4", "1")
    assert play("tune", hosts, "--skip-tags", "rt_kernel", "-e", "rt_allow_reboot=false").status == 0
    assert (machine["proc/sys/kernel/watchdog"], machine.calls("apt-get")) == ("0", [])
    played = play("tune", hosts, "--skip-tags", "rt_kernel", "-vvv")
    assert (played.changed, played.module_runs) == (0, 1)


def test_site_never_passes_on_a_pending_reboot(play, tmp_path):
    played = play("site", {"a": "rt_isolated_cpus=5-7 rt_max_latency_us=70"})
    assert played.status == 2
    assert "pending a reboot" in played
    assert report(tmp_path, "a", "latency")["passed"] is False


@pytest.mark.parametrize("inventory", ["", "[web]\nweb1 ansible_connection=local"])
def test_no_host_is_a_failure(tmp_path, inventory):
    (tmp_path / "hosts.ini").write_text(inventory)
    played = plays.play("verify", tmp_path / "hosts.ini", cwd=tmp_path)
    assert played.status == 2
    assert "no host is in the groups" in played
    assert json.loads((tmp_path / "rt-reports/summary.json").read_text())["passed"] is False


def test_text_from_a_host_is_never_evaluated(play, tmp_path):
    FakeMachine(tmp_path / "a").create()["proc/sys/kernel/osrelease"] = "{{ 6 * 7 }}"
    assert "kernel {{ 6 * 7 }}" in play("plan", {"a": "rt_isolated_cpus=5"})


@pytest.mark.parametrize("source", ["tarball", "git"])
def test_an_installed_collection_plans_offline_and_tunes(play, tmp_path, source):
    if source == "git" and not (PROJECT / ".git").exists():
        pytest.skip("not a clone")
    only = plays.install(source, tmp_path)
    FakeMachine(tmp_path / "dump").create()
    played = plays.play("plan", PROJECT / "inventories/lab", cwd=tmp_path, env=only, rt_sysroot="dump")
    assert played.status == 0
    assert report(tmp_path, "demo", "plan")["boot_args"][0] == "isolcpus=managed_irq,domain,1"
    installed = {path.name for path in (tmp_path / "collections/ansible_collections/quietcore/linux").iterdir()}
    assert not installed & {"tests", "tools", "molecule", "Makefile", ".collections"}
    assert play("tune", {"a": "rt_isolated_cpus=5-7"}, "--skip-tags", "rt_kernel", env=only).changed == 1
    assert FakeMachine(tmp_path / "a")["proc/irq/61/smp_affinity_list"] == "0-4"


@pytest.mark.skipif(not (PROJECT / ".git").exists(), reason="not a clone")
def test_the_readmes_install_serves_other_folders_and_leaves_the_clone_alone(tmp_path):
    def sh(script, folder):
        user = {"HOME": str(tmp_path), "PATH": plays.environment()["PATH"], "LC_ALL": "C.UTF-8"}
        return subprocess.check_output(script, shell=True, cwd=folder, env=user, stdin=subprocess.DEVNULL, text=True)

    clone = tmp_path / "clone"
    subprocess.run(["git", "clone", "--quiet", PROJECT, clone], check=True)
    shutil.copy(PROJECT / "ansible.cfg", clone)
    before = sh("git status --short", clone)
    sh(re.search(r"^ansible-galaxy .*", (PROJECT / "README.md").read_text(), re.MULTILINE)[0], clone)
    assert sh("git status --short", clone) == before
    assert "Plan" in sh("ansible-playbook quietcore.linux.plan --list-tasks", tmp_path)


def test_rt_facts_and_cpu_list_in_a_users_play(tmp_path):
    FakeMachine(tmp_path / "dump").create(threads=2)
    task = {
        "ansible.builtin.debug": {
            "msg": "{{ ansible_facts.rt_machine.cores[1] + ('N' | quietcore.linux.cpu_list(9)) == [1, 5, 9] }}"
        }
    }
    tasks = [{"quietcore.linux.rt_facts": {"sysroot": str(tmp_path / "dump")}}, task]
    (tmp_path / "own.yml").write_text(json.dumps([{"hosts": "localhost", "gather_facts": False, "tasks": tasks}]))
    assert '"msg": true' in plays.play(
        tmp_path / "own.yml", "localhost,", "-c", "local", cwd=tmp_path, ansible_python_interpreter=sys.executable
    )


def test_ansible_doc_reads_every_role_and_plugin():
    folders = {"role": "roles/*", "module": "plugins/modules/[a-z]*.py", "filter": "plugins/filter/[a-z]*.py"}
    for kind, pattern in folders.items():
        names = sorted(f"quietcore.linux.{path.stem}" for path in PROJECT.glob(pattern))
        argv = ["ansible-doc", "--json", "-t", kind, *names]
        shown = subprocess.run(argv, env=plays.environment(), stdin=subprocess.DEVNULL, capture_output=True, check=True)
        assert sorted(json.loads(shown.stdout)) == names


def test_the_nfv_example_plans_offline_for_two_server_models(tmp_path):
    sriov.add_port(FakeMachine(tmp_path / "edge1").create(cpus=16, threads=2), name="enp81s0f0")
    sriov.add_port(FakeMachine(tmp_path / "core1").create(cpus=32, threads=2, nodes=2), node=1, name="ens2f0np0")
    for guest in ("edge1-du", "core1-du"):
        FakeMachine(tmp_path / guest).create(cpus=4)
    played = plays.play("plan", PROJECT / "inventories/nfv", cwd=tmp_path, rt_sysroot="{{ inventory_hostname }}")
    assert played.status == 0
    plans = [report(tmp_path, host, "plan") for host in ("edge1", "core1")]
    assert [(plan["domains"]["du"]["cpus"], plan["reserved_cpus"]) for plan in plans] == [
        ([1, 2, 3, 4], [7, 15]),
        ([9, 10, 11, 12], [15, 31]),
    ]


def test_a_slice_reports_only_its_own_hosts_even_if_all_fail(play, tmp_path):
    played = play("audit", dict.fromkeys("abc", "rt_isolated_cpus=5"), "--limit", "a,b")
    summary = json.loads((tmp_path / "rt-reports/summary.json").read_text())
    assert (played.status, summary["counts"]["drift"], [group["hosts"] for group in summary["faults"]]) == (
        2,
        2,
        [["a", "b"]],
    )
    assert "audit: FAILED, 2 of 2 host(s) failed" in played


def test_ansible_runners_pipeline_brings_the_results_back(tmp_path):
    for folder in ("job/project", "job/inventory", "worker", "results"):
        (tmp_path / folder).mkdir(parents=True)
    FakeMachine(tmp_path / "a").create()
    (tmp_path / "job/inventory/hosts").write_text(
        f"[rt_hosts]\na {LOCAL} rt_fixture_root={tmp_path / 'a'} rt_isolated_cpus=5"
    )
    (tmp_path / "job/project/nightly.yml").write_text("- ansible.builtin.import_playbook: quietcore.linux.tune")
    pipeline = (
        "ansible-runner transmit job -p nightly.yml -i 1 | ansible-runner worker "
        "--private-data-dir worker | ansible-runner process results -i 1"
    )
    subprocess.run(
        ["bash", "-o", "pipefail", "-c", pipeline],
        cwd=tmp_path,
        env=plays.environment(),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=True,
    )
    assert (
        json.loads((tmp_path / "results/artifacts/1/rt-reports/summary.json").read_text())["hosts"]["a"]["status"]
        == "pending"
    )
    events = [json.loads(path.read_text()) for path in tmp_path.glob("results/artifacts/1/job_events/*.json")]
    stats = next(event for event in events if event["event"] == "playbook_on_stats")
    assert stats["event_data"]["artifact_data"]["quietcore"]["passed"] is True


def test_a_guest_is_measured_under_its_hypervisors_load_between_the_users_tasks(tmp_path):
    host, guest = FakeMachine(tmp_path / "h").create(), FakeMachine(tmp_path / "g").create(cpus=2)
    guest.update(cyclictest={"fails": True})
    host["stubs/stress-ng"] = f"#!/bin/sh\necho load >> {tmp_path}/journal; exec sleep 600"
    (host.root / "stubs/stress-ng").chmod(0o755)
    for name in ("before", "after"):
        (tmp_path / f"{name}.yml").write_text(f"- ansible.builtin.shell: echo {name} >> {tmp_path}/journal")
    (tmp_path / "hosts.ini").write_text(
        f"[rt_hypervisors]\nh {LOCAL} rt_fixture_root={host.root} rt_domains=\"[{{'name': 'g', 'cpus': '5-6'}}]\"\n"
        f"[rt_guests]\ng {LOCAL} rt_fixture_root={guest.root} rt_isolated_cpus=1 "
        "rt_verify_gate=false rt_verify_duration=1"
    )
    variables = {
        "rt_verify_scenarios": "cpu",
        "rt_verify_load_on": "hypervisor",
        "rt_verify_before_tasks": "before.yml",
        "rt_verify_after_tasks": "after.yml",
    }
    for status in (2, 0):
        assert plays.play("verify", tmp_path / "hosts.ini", "--limit", "g", cwd=tmp_path, **variables).status == status
        assert "var/lib/quietcore" not in host
        guest.update(cyclictest={})
    assert (tmp_path / "journal").read_text().split() == ["before", "load", "after"] * 2
    assert "the load ran on the hypervisor h" in (tmp_path / "rt-reports/report.html").read_text()


def test_a_board_without_python_gets_one_message_and_an_offline_plan(tmp_path):
    board = (PROJECT / "inventories/board", "-c", "local", "--limit", "board-env")
    played = plays.play("tune", *board, cwd=tmp_path, ansible_become=False, ansible_python_interpreter="/no/python3")
    assert (played.status, "Traceback" in played) == (2, False)
    assert "no Python was found" in json.loads((tmp_path / "rt-reports/summary.json").read_text())["faults"][0]["fault"]
    dump = FakeMachine(tmp_path / "dump")
    dump["sys/devices/system/cpu/online"], dump["proc/cpuinfo"] = "0-1", "processor\t: 0\nCPU architecture: 7"
    assert plays.play("plan", *board, cwd=tmp_path, rt_sysroot="dump").status == 0
    assert " ".join(report(tmp_path, "board-env", "plan")["boot_args"]) == (
        "isolcpus=managed_irq,domain,1 nohz_full=1 rcu_nocbs=1 irqaffinity=0 skew_tick=1 psi=0"
    )


def test_capture_needs_no_python_and_report_keeps_the_hosts_of_a_slice(play, tmp_path):
    hosts = dict.fromkeys("ab", "rt_isolated_cpus=5")
    assert play("capture", hosts, ansible_python_interpreter="/absent").status == 0
    assert play("report", hosts).status == 2
    (tmp_path / "saved.txt").write_text("T: 0 (9) P:95 I:200 C: 500 Min: 2 Act: 3 Avg: 3 Max:       9\n")
    imported = {"rt_verify_from": "saved.txt", "rt_sysroot": "rt-reports/{{ inventory_hostname }}/machine.tar.gz"}
    for host in "ab":
        assert (
            play(
                "verify", hosts, "--limit", host, rt_max_latency_us=9, ansible_python_interpreter="/absent", **imported
            ).status
            == 0
        )
    page = tmp_path / "rt-reports/report.html"
    assert "1 of these results is from earlier runs" in page.read_text()
    assert play("report", hosts).status == 0
    assert "2 of these results are from earlier runs" in page.read_text()
