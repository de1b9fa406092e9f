"""The roles in a user's own play, through the real ansible-playbook."""

import json
import re
import zipfile

import pytest
from ansible_collections.quietcore.linux.plugins.plugin_utils._plan.build import TUNING_ROLES
from fake.machine import FakeMachine

ENGINE = "usr/local/lib/quietcore/engine.pyz"


@pytest.fixture
def own_play(play, tmp_path):
    def run(*arguments, variables="", env=None, **keywords):
        (tmp_path / "own.yml").write_text(json.dumps([{"hosts": "all", "gather_facts": False, **keywords}]))
        return play(tmp_path / "own.yml", {"a": variables}, *arguments, env=env)

    return run


def expecting(*conditions):
    return {"ansible.builtin.assert": {"that": list(conditions)}}


def test_roles_take_parameters_and_give_a_result_that_no_cache_keeps(own_play, tmp_path):
    (tmp_path / "roles/tracker/defaults").mkdir(parents=True)
    (tmp_path / "roles/tracker/defaults/main.yml").write_text("rt_profiles: standard\nrt_serials: '{{ undefined }}'")
    roles = [
        "tracker",
        {"role": "quietcore.linux.rt_host", "rt_isolated_cpus": "4-5", "rt_profile": "Aggressive", "rt_skip": None},
        {"role": "quietcore.linux.rt_scheduler", "rt_isolated_cpus": "4-5", "rt_sysctl": {"kernel.panic": 3}},
        {"role": "quietcore.linux.rt_memory", "when": False},
    ]
    check = expecting(
        "rt_result.isolated_cpus | quietcore.linux.cpu_mask == '0x30'",
        "rt_result.housekeeping_cpus | quietcore.linux.cpu_ranges == '0-3,6-7'",
        "rt_result.reboot_pending and 'mce=off' in rt_result.boot_args and rt_result.passed is none",
    )
    cache = {"ANSIBLE_CACHE_PLUGIN": "jsonfile", "ANSIBLE_CACHE_PLUGIN_CONNECTION": str(tmp_path / "cache")}
    played = own_play(roles=roles, tasks=[check], env=cache)
    assert (played.status, FakeMachine(tmp_path / "a")["proc/sys/kernel/panic"]) == (0, "3")
    assert [path for path in tmp_path.glob("cache/*") if "isolated_cpus" in path.read_text()] == []


def test_a_parameter_of_rt_irq_is_no_drift_to_rt_verify(own_play):
    roles = [{"role": "quietcore.linux.rt_irq", "rt_irq_banned_cpus": "housekeeping[1]"}, "quietcore.linux.rt_verify"]
    variables = "rt_isolated_cpus=5-7 rt_max_latency_us=70 rt_verify_duration=1"
    assert own_play(variables=variables, roles=roles, tasks=[expecting("rt_result.max_us == 9")]).status == 0


def test_a_playbook_gives_rt_result_offline_and_in_check_mode(play, tmp_path):
    after = {"hosts": "all", "gather_facts": False, "tasks": [expecting("rt_result.free_cpus == [6, 7]")]}
    (tmp_path / "both.yml").write_text(json.dumps([{"import_playbook": "quietcore.linux.tune"}, after]))
    assert play(tmp_path / "both.yml", {"a": "rt_isolated_cpus=6-7"}, "--check", rt_sysroot="a").status == 0


def test_an_include_that_tags_pick_does_its_work_and_any_other_says_skipped(own_play, tmp_path):
    def include(role, *tags):
        return {"ansible.builtin.include_role": {"name": f"quietcore.linux.{role}"}, "tags": tags}

    tasks = [include("rt_irq", "tuning"), include("rt_memory", "always"), include("rt_host", "rt_power", "rt_boot")]
    played = own_play("--tags", "tuning,rt_power", variables="rt_isolated_cpus=5-7", tasks=tasks)
    stored = {path.stem for path in tmp_path.glob("a/etc/quietcore/*")}
    assert (played.status, stored) == (0, {"tuned", "runtime", "irq", "power"})
    assert re.search(r"Switch off swap and page merging\] \**\nskipping", played.output)


def test_list_tags_shows_every_roles_tag(play):
    listed = re.findall(r"rt_\w+", " ".join(re.findall("TASK TAGS.*", play("site", {}, "--list-tags").output)))
    assert set(listed) == {*TUNING_ROLES, "rt_reboot", "rt_verify"}


def test_the_hosts_copy_of_the_engine_runs_only_if_it_is_the_controllers(play, tmp_path):
    hosts = {"a": "rt_isolated_cpus=5-7"}
    assert play("tune", hosts, "--tags", "rt_irq").status == 0
    planted = f"open({str(tmp_path / 'ran')!r}, 'w')"
    with zipfile.ZipFile(tmp_path / "a" / ENGINE, "w") as archive:
        archive.writestr("__main__.py", planted)
    played = play("audit", hosts, "--tags", "rt_irq", "-vvv")
    assert (played.status, played.module_runs, (tmp_path / "ran").exists()) == (2, 2, False)
    assert f"drift: /{ENGINE}" in played


def test_an_error_that_hosts_share_is_given_where_it_happens_and_once_in_the_summary(play):
    played = play("plan", dict.fromkeys("ab", "rt_isolated_cpus=0"))
    before, summary = played.output.split("PLAY [Sum up]")
    assert (played.status, before.count("is the boot CPU"), summary.count("is the boot CPU")) == (2, 2, 1)
