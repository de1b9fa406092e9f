"""What Ansible itself can do to a run: none of it may end in a pass."""

import json
import subprocess
from xml.etree import ElementTree

import pytest
from fake.machine import FakeMachine
from lab import plays
from lab.plays import LOCAL

SOUND = "rt_isolated_cpus=5-7 rt_max_latency_us=70"


def summary(folder):
    return json.loads((folder / "summary.json").read_text())


def statuses(folder):
    return {name: host["status"] for name, host in summary(folder)["hosts"].items()}


@pytest.fixture
def reports(tmp_path):
    """They hold an earlier pass."""
    (tmp_path / "rt-reports/a").mkdir(parents=True)
    for name in ("summary.json", "a/latency.json"):
        (tmp_path / "rt-reports" / name).write_text('{"passed": true}')
    return tmp_path / "rt-reports"


def test_hosts_with_broken_connection_variables_fail_and_strangers_are_ignored(play, reports):
    hosts = {"a": f"{SOUND} ansible_user='{{{{ vault_user }}}}'", "b": f"{SOUND} ansible_connection=shh", "c": SOUND}
    played = play("plan", hosts, before="[web]\nweb1 ansible_connection=winrn", env={"ANSIBLE_SHOW_CUSTOM_STATS": "1"})
    assert (played.status, statuses(reports)) == (2, {"a": "failed", "b": "failed", "c": "pending"})
    assert [
        "vault_user" in summary(reports)["hosts"]["a"]["fault"],
        "shh" in summary(reports)["hosts"]["b"]["fault"],
    ] == [True] * 2
    assert '"passed": false' in played.output.partition("CUSTOM STATS")[2]


def test_a_connection_that_is_broken_for_every_host_still_fails_the_reports(play, reports):
    assert play("audit", {"a": SOUND}, ansible_connection="shh").status == 2
    assert (statuses(reports), ElementTree.parse(reports / "junit.xml").getroot().get("failures")) == (
        {"a": "failed"},
        "1",
    )


@pytest.mark.parametrize("arguments", [("--skip-tags", "rt_verify"), ("--tags", "rt_verfy")])
def test_verify_narrowed_to_nothing_is_unmeasured(play, reports, tmp_path, arguments):
    played = play("verify", {"a": f"{SOUND} rt_prometheus_dir=/var/lib/node"}, *arguments)
    assert (played.status, statuses(reports), "PASSED" in played) == (2, {"a": "unmeasured"}, False)
    assert 'quietcore_passed{playbook="verify"} 0' in FakeMachine(tmp_path / "a")["var/lib/node/quietcore_verify.prom"]


@pytest.mark.parametrize("arguments", [("--start-at-task", "Check that the tuning is live"), ("--skip-tags", "always")])
def test_a_run_that_begins_half_way_says_so(play, reports, arguments):
    played = play("verify", {"a": SOUND}, *arguments)
    assert (played.status, "Run it whole" in played) == (2, True)
    assert [path for path in reports.rglob("*.json") if json.loads(path.read_text())["passed"]] == []


def test_a_host_that_failed_an_earlier_playbook_fails_the_next(play, reports, tmp_path):
    (tmp_path / "both.yml").write_text(
        "- import_playbook: quietcore.linux.plan\n- import_playbook: quietcore.linux.tune"
    )
    assert play(tmp_path / "both.yml", {"a": "rt_isolated_cpus=0", "b": SOUND}).status == 2
    assert (summary(reports)["playbook"], statuses(reports)) == ("tune", {"a": "failed", "b": "pending"})


def test_the_users_settings_and_odd_names_change_nothing(play, tmp_path):
    names = ["report.html", "summary.json", "\u6771" * 28, "\u4eac" * 60]
    played = play(
        "plan",
        dict.fromkeys(names, f"{SOUND} rt_prometheus_dir=/var/lib/node"),
        "-v",
        before="[web]\nweb1",
        after="[rt_hosts:vars]\nrt_report_dir=ours",
        env={"ANSIBLE_STRATEGY": "free", "ANSIBLE_DISPLAY_OK_HOSTS": "false"},
    )
    assert (played.status, "kernel.watchdog: 1 -> 0" in played) == (0, True)
    assert (summary(tmp_path / "ours")["playbook"], list(statuses(tmp_path / "ours"))) == ("plan", names)
    assert (len(list(tmp_path.glob("ours/*/plan.json"))), list(tmp_path.glob("*/var/lib/node"))) == (4, [])


def test_a_task_file_that_ansible_cannot_read_is_refused_before_the_first_write(play, tmp_path):
    (tmp_path / "undrain.yml").write_text("- ansible.builtin.comand: 'true'")
    played = play("tune", {"a": f"{SOUND} rt_reboot_undrain_tasks=undrain.yml"})
    assert (played.status, "comand" in summary(tmp_path / "rt-reports")["faults"][0]["fault"]) == (2, True)
    assert not (tmp_path / "a/etc/quietcore").exists()


def test_one_hypervisors_mistake_fails_only_its_own_guests(tmp_path):
    FakeMachine(tmp_path / "dump").create()
    domains = {"h1": [{"name": "g1", "cpus": "5-6"}], "h2": [{"name": "g2", "cpus": "{{ missing }}"}]}
    inventory = {
        "all": {"vars": {"rt_isolated_cpus": 1, "rt_sysroot": "dump"}},
        "rt_hypervisors": {"hosts": {name: {"rt_domains": listed} for name, listed in domains.items()}},
        "rt_guests": {"hosts": {"g1": None, "elsewhere": None}},
    }
    (tmp_path / "hosts.yml").write_text(json.dumps(inventory))
    assert plays.play("plan", tmp_path / "hosts.yml", "--limit", "rt_guests", cwd=tmp_path).status == 0


def test_vault_values_work_and_are_never_shown(tmp_path):
    (tmp_path / "password").write_text("password")

    def vaulted(text):
        argv = ["ansible-vault", "encrypt_string", "--vault-password-file", "password", text]
        done = subprocess.run(
            argv, cwd=tmp_path, env=plays.environment(), stdin=subprocess.DEVNULL, capture_output=True, check=True
        )
        return done.stdout.decode().strip()

    variables = {
        "good": f"rt_isolated_cpus: {vaulted('5-7')}\nrt_boot_extra_args: {vaulted('key=HUSH1')}\n"
        f"rt_sysctl:\n  kernel.hung_task_timeout_secs: {vaulted('86753')}",
        "bad": f"rt_isolated_cpus: {vaulted('2,HUSH2')}",
        "through": f"secret: {vaulted('HUSH3 ' + 'HUSH' * 30)}\nrt_isolated_cpus: 5\n"
        "rt_kernel_version: 'x{{ secret }}'",
        "other": f"rt_isolated_cpus: 5\nrt_domain_url: {vaulted('HUSH4')}",
    }
    (tmp_path / "host_vars").mkdir()
    for name, text in variables.items():
        (tmp_path / f"host_vars/{name}.yml").write_text(text)
    machine = FakeMachine(tmp_path / "root").create()
    (tmp_path / "hosts.ini").write_text("[rt_hosts]\n" + "".join(f"{name} {LOCAL}\n" for name in variables))
    for playbook in ("plan", "tune"):
        played = plays.play(
            playbook,
            tmp_path / "hosts.ini",
            "--diff",
            "--vault-password-file=password",
            cwd=tmp_path,
            rt_fixture_root=machine.root,
        )
        shown = played.output + "".join(path.read_text() for path in tmp_path.glob("rt-reports/**/*.*"))
        assert list(statuses(tmp_path / "rt-reports").values()) == ["pending", "failed", "failed", "failed"]
        assert [line for line in shown.lower().splitlines() if "hush" in line or "86753" in line] == []
    assert ("key=HUSH1" in machine.default_line(), machine["proc/sys/kernel/hung_task_timeout_secs"]) == (True, "86753")
