"""Rollouts over three containers whose reboot is a stand-in, and what else needs a container of its own."""

import ast
import json
import shutil
from pathlib import Path

import pytest
from lab import containers, plays
from lab.containers import FLEET, PODMAN, execute, fake
from lab.places import run

pytestmark = pytest.mark.xdist_group("fleet")
TASKS = Path(__file__).parents[1] / "tasks"
VARIABLES = {
    **containers.VARIABLES,
    "rt_allow_reboot": True,
    "rt_reboot_timeout": 10,
    "rt_reboot_drain_tasks": str(TASKS / "drain.yml"),
    "rt_reboot_undrain_tasks": str(TASKS / "undrain.yml"),
    "rt_max_latency_us": 70,
    "rt_verify_duration": 1,
}


@pytest.fixture(scope="module", autouse=True)
def sleepers():
    for name in FLEET:
        containers.start_sleeper(name)


@pytest.fixture
def play(tmp_path):
    """Gives the exit status, each host's status, and the drains and undrains in their order."""
    for name in FLEET:
        run(PODMAN, "start", name)
        execute(name, "rm -rf /sysroot /small/*")
        fake(name, "create()")

    def one(playbook, *arguments, **variables):
        journal = tmp_path / "journal"
        journal.write_text("")
        inventory = {
            "rt_hosts": {"hosts": dict.fromkeys(FLEET), "vars": {**VARIABLES, "journal": str(journal), **variables}}
        }
        (tmp_path / "hosts.json").write_text(json.dumps(inventory))
        one.played = plays.play(playbook, tmp_path / "hosts.json", *arguments, cwd=tmp_path, env=containers.ENVIRONMENT)
        hosts = json.loads((tmp_path / "rt-reports/summary.json").read_text())["hosts"]
        return (
            one.played.status,
            [entry["status"] for entry in hosts.values()],
            journal.read_text().replace("qc-", "").splitlines(),
        )

    return one


def test_a_host_lost_in_its_reboot_stops_the_rest_and_the_next_run_resumes(play):
    fake("qc-b", "update(lost=True)")
    assert play("tune") == (2, ["changed", "failed", "failed"], ["drain a", "undrain a", "drain b"])
    assert "reboots" not in fake("qc-c", "state")
    fake("qc-b", "update(lost=False)")
    fake("qc-b", "command('reboot')")
    assert play("tune") == (0, ["ok", "changed", "changed"], ["undrain b", "drain c", "undrain c"])


def test_a_lost_host_neither_costs_its_neighbour_its_trial_nor_the_next_run_a_host(play, tmp_path, monkeypatch):
    for name in FLEET:
        fake(name, "use_loader('grub')")
    fake("qc-b", "update(lost=True)")
    assert play("tune", rt_serial=2, rt_reboot_timeout=8)[:2] == (2, ["changed", "failed", "failed"])
    # The first stop came on its arrival, and the second only once Ansible had given the other host up.
    state = ast.literal_eval(fake("qc-a", "state"))
    assert state["timer_stops"][1] - state["timer_stops"][0] > 8
    assert "quietcore-trial.timer" not in fake("qc-b", "next_line()")
    run(PODMAN, "stop", "--time=0", "qc-b")
    shutil.rmtree(tmp_path / "rt-reports")
    monkeypatch.setenv("ANSIBLE_PIPELINING", "false")
    assert play("tune") == (2, ["ok", "unreachable", "failed"], [])
    assert "qc-b went before it in a rollout" in play.played


def test_a_host_over_the_latency_limit_stays_drained_and_stops_the_rest(play):
    fake("qc-a", "update(cyclictest={'maxima': {'6': 410}})")
    assert play("tune", rt_reboot_verify=True) == (2, ["failed"] * 3, ["drain a"])
    assert "measured 410 us" in play.played
    assert play("tune", rt_reboot_verify=True) == (2, ["failed"] * 3, [])


def test_batches_and_the_cap(play):
    status, hosts, journal = play("tune", rt_serial=2, rt_max_reboots=2)
    assert (status, hosts) == (0, ["changed", "changed", "pending"])
    assert (sorted(journal[:2]), sorted(journal[2:])) == (["drain a", "drain b"], ["undrain a", "undrain b"])


def test_an_unreachable_host_fails_only_itself_and_metrics_are_valid_until_revert(play, monkeypatch):
    # With pipelining, podman's plugin passes a stopped container off as a module that failed.
    monkeypatch.setenv("ANSIBLE_PIPELINING", "false")
    run(PODMAN, "stop", "--time=0", "qc-a")
    status, hosts, journal = play("site", "--limit", "qc-a,qc-b", rt_prometheus_dir="/var/lib/node")
    assert (status, hosts, journal) == (2, ["unreachable", "changed"], ["drain b", "undrain b"])
    checked = execute("qc-b", "cd /sysroot/var/lib/node; promtool check metrics < quietcore_site.prom; cat *")
    assert checked.returncode == 0, checked.stderr
    assert 'quietcore_latency_max_seconds{playbook="site"} 9e-06' in checked.stdout
    assert play("revert", "--limit", "qc-b", rt_revert_confirm=True) == (0, ["changed"], ["drain b", "undrain b"])
    assert execute("qc-b", "cd /sysroot; find etc var usr boot -path '*quietcore*' -o -name '*-rt-*'").stdout == ""


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (
            "mv /sysroot/var /small; ln -s /small/var /sysroot; cat /dev/zero > /small/full || true",
            "/var/lib has 0 KiB",
        ),
        ("rm -r /sysroot/var; ln -s /project/docs /sysroot/var", "/var is not writable"),
    ],
    ids=["full", "read-only"],
)
def test_a_disk_that_cannot_be_written_is_refused_before_any_change(play, spoil, cause):
    assert execute("qc-a", spoil).returncode == 0
    assert play("tune", "--limit", "qc-a") == (2, ["failed"], [])
    assert cause in play.played
    assert (
        execute("qc-a", "cat /sysroot/proc/sys/kernel/watchdog; find /sysroot/etc -name '*quietcore*'").stdout == "1\n"
    )


def test_ansible_pull_tunes_its_own_host_and_leaves_the_reboot_pending(play):
    containers.install_ansible("qc-c")
    pulled = execute(
        "qc-c",
        """git init -q /srv/site; cd /srv/site
        echo '- import_playbook: quietcore.linux.tune' > local.yml
        echo '[rt_hosts]' > /srv/hosts
        echo 'localhost rt_isolated_cpus=5-7 rt_fixture_root=/sysroot ansible_become=false' >> /srv/hosts
        git add .; git -c user.name=lab -c user.email=lab@localhost commit -qm site
        export LC_ALL=C.UTF-8 ANSIBLE_COLLECTIONS_PATH=/project/.collections PATH=/opt/ansible/bin:$PATH
        ansible-pull -U file:///srv/site -i /srv/hosts -e rt_allow_reboot=true""",
    )
    assert pulled.returncode == 0, pulled.stdout + pulled.stderr
    assert "Reboot it yourself" in pulled.stdout
    assert execute("qc-c", "cat /sysroot/proc/sys/kernel/watchdog").stdout == "0\n"
