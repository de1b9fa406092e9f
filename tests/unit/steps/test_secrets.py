"""What counts as a secret, asked of the real Ansible, and the places that mask one."""

import json
import shutil

import pytest
from ansible.errors import AnsibleError
from ansible.parsing.dataloader import DataLoader
from ansible.parsing.vault import VaultLib, VaultSecret
from ansible_collections.quietcore.linux.plugins.module_utils._sealing import seal, unseal
from ansible_collections.quietcore.linux.plugins.plugin_utils._secrets import hide, hide_in_output, hide_in_report
from ansible_collections.quietcore.linux.plugins.plugin_utils._steps import table
from ansible_collections.quietcore.linux.plugins.plugin_utils._steps.bridge import vault
from ansible_collections.quietcore.linux.plugins.plugin_utils._steps.session.session import Session, Step
from fake.loaders import LINE, LOADERS

PASSWORDS = [("default", VaultSecret(b"password"))]


def loaded(path, text, encrypted):
    path.write_bytes(VaultLib(PASSWORDS).encrypt(text) if encrypted else text.encode())
    # pytest can give two tests the same folder.
    vault._is_encrypted.cache_clear()
    loader = DataLoader()
    loader.set_vault_secrets(PASSWORDS)
    return loader.load_from_file(str(path))


def secrets_in(variables, name):
    return vault.Finder(variables, lambda _name, raw: raw).secrets_in(name)


@pytest.mark.parametrize("encrypted", [True, False])
def test_every_value_of_an_encrypted_file_is_a_secret_and_none_of_a_plain_one(tmp_path, encrypted):
    variables = loaded(tmp_path / "all.yml", "a: hush\nb: {c: [quiet, 86753, true]}\n", encrypted)
    found = secrets_in(variables, "a") + secrets_in(variables, "b")
    assert found == (["hush", "quiet", "86753"] if encrypted else [])


def test_the_name_of_a_host_is_no_secret(tmp_path):
    variables = {**loaded(tmp_path / "all.yml", "a: [node1, hush]", True), "groups": {"all": ["node1"]}}
    assert secrets_in(variables, "a") == ["hush"]


def test_templates_that_name_each_other_end():
    assert secrets_in({"a": "{{ b }}", "b": "{{ a }}{{ vault_c }}", "vault_c": "hush"}, "a") == ["hush"]


@pytest.mark.parametrize(("name", "renamed"), [("_CIPHERTEXT_TYPES", ("Other",)), ("_source_file", lambda _: None)])
def test_an_ansible_whose_marks_we_cannot_read_stops_the_run(monkeypatch, name, renamed):
    check = vault.require_recognition.__wrapped__
    check()
    monkeypatch.setattr(vault, name, renamed)
    with pytest.raises(AnsibleError, match="cannot tell which values come from a vault"):
        check()


def test_a_sealed_value_needs_its_key_and_never_looks_the_same():
    value = {"a": ["hush", 1, None, "\udcff"]}
    assert (unseal(seal(value, "key"), "key"), seal(value, "key") == seal(value, "key")) == (value, False)
    with pytest.raises(ValueError, match=r"."):
        unseal(seal(value, "key"), "other")


def test_our_own_words_and_a_tools_figures_stay():
    secrets = {"rt_verify_tool": ["cyclictest"], "rt_sysctl": ["1000", "hunter2"], "rt_verify_scenarios": ["idle"]}
    assert hide("cyclictest (idle): idle=poll", secrets) == "cyclictest (idle): idle=poll"
    assert hide("cyclictest I:1000 hunter2", secrets) == "cyclictest I:******** ********"
    assert hide_in_output("cyclictest I:1000 hunter2", secrets) == "cyclictest I:1000 ********"


def test_a_vaulted_argument_is_masked_whole_and_by_its_value():
    secrets = {"rt_boot_extra_args": ["site=hunter2 url=http://joe:swordfish@inner"]}
    assert hide("site is hunter2; url=http://joe:swordfish@inner", secrets) == "site is ********; ********"


def test_a_split_command_line_keeps_no_word_of_a_password():
    document = {"cmdline": ["ro", "rootpw=two words", "systemd.setenv=A_TOKEN=a b", "acpi_osi=Windows 2020"]}
    masked = ["ro", "rootpw=********", "systemd.setenv=A_TOKEN=********", "acpi_osi=Windows 2020"]
    assert hide_in_report(document, {}) == {"cmdline": masked}


@pytest.mark.parametrize("loader", LOADERS)
def test_a_loaders_password_is_kept_on_the_host_and_shown_nowhere(rt, machine, loader):
    machine.use_loader(loader, f'{LINE} rd.iscsi.password=HUSH rootpw="a HUSH"')
    if loader == "grub":
        machine["etc/default/grub"] += "\nGRUB_CMDLINE_LINUX='rd.iscsi.password=HUSH rootpw=\"a HUSH\"'"
        machine.command("update-grub")
    if loader == "u-boot-env":
        rt.variables.update(rt_allow_uboot_env=True, rt_boot_uboot_variable="setargs_mmc")
    machine.boot()
    rt.variables["rt_boot_extra_args"] = ["wifi.psk=HUSH"]
    ran = [rt.step("plan", ["boot"]), rt.tune("boot"), rt.step("audit")]
    machine.boot()
    assert machine["proc/cmdline"].count("HUSH") == 3
    ran += [rt.step("plan", ["boot"], rt_boot_extra_args=[one]) for one in ("wifi.psk=HUSH2", 'b.token="c HUSH"')]
    assert "psk=******** with another secret" in json.dumps(ran[-2].outcome["rows"])
    ran.append(rt.revert())
    shown = [json.dumps([one.result, one.outcome]) for one in ran] + rt.said
    shown += [path.read_text() for path in rt.folder.rglob("*") if path.is_file()]
    assert [text[max(text.find("HUSH") - 200, 0) :][:300] for text in shown if "HUSH" in text] == []


@pytest.mark.parametrize("value", [f"https://joe:{'HUSH' * 30}@example.org", "rootpw=a HUSH", ["rootpw=a HUSH"]])
def test_a_refusal_masks_a_password_before_it_cuts_the_value_short(rt, value):
    message = rt.refusal(rt_isolated_cpus=value)
    assert ("********" in message, "HUSH" in message.upper()) == (True, False), message


def test_the_value_that_a_vaults_value_replaces_is_masked_too(rt, machine, monkeypatch):
    machine["proc/sys/kernel/domainname"] = "(none)"
    for value in ("HUSH1", "HUSH2"):
        monkeypatch.setattr(Session, "secrets", property(lambda self, v=value: vars(self).setdefault("s", {"a": [v]})))
        ran = rt.tune(rt_sysctl={"kernel.domainname": value}, rt_boot_extra_args=[f"site={value}"])
        assert "HUSH" not in json.dumps([ran.result, ran.outcome, rt.report("plan")])
        assert (machine["proc/sys/kernel/domainname"], f"site={value}" in machine.default_line()) == (value, True)


def from_vault(monkeypatch, **secrets):
    monkeypatch.setattr(Session, "__post_init__", lambda self: setattr(self, "secrets_in", secrets.get))


@pytest.mark.parametrize("is_reverted", [False, True])
def test_a_vaults_value_stays_masked_after_it_has_left_the_inventory(rt, machine, monkeypatch, is_reverted):
    from_vault(monkeypatch, rt_boot_extra_args=["HUSH1"], rt_sysctl=["HUSH2"])
    given = {"rt_sysctl": {"kernel.hung_task_timeout_secs": "HUSH2"}, "rt_boot_extra_args": ["site=HUSH1"]}
    rt.tune(**given)
    rt.reboot()
    rt.tune(**given)
    from_vault(monkeypatch)
    shutil.rmtree(rt.folder / "scratch")
    ran = [rt.step("plan"), rt.step("audit"), rt.revert() if is_reverted else rt.tune()]
    if not is_reverted:
        assert "site=HUSH1" in machine["proc/cmdline"]
        ran += [rt.step("audit"), rt.verify(rt_verify_gate=False)]
    shown = [json.dumps([one.result, one.outcome]) for one in ran] + rt.said
    shown += [path.read_text() for path in rt.folder.rglob("*") if path.is_file()]
    assert [text[max(text.find("HUSH") - 200, 0) :][:300] for text in shown if "HUSH" in text] == []
    assert "site=********" in shown[0]


def test_only_root_can_read_a_vaults_knob_on_the_host(rt, machine, monkeypatch):
    given = {"rt_sysctl": {"kernel.hung_task_timeout_secs": "HUSH"}}
    rt.tune(**given)
    from_vault(monkeypatch, rt_sysctl=["HUSH"])
    rt.tune(**given)
    files = (path for top in ("etc", "var", "run") for path in (machine.root / top).rglob("*") if path.is_file())
    modes = [path.stat().st_mode & 0o777 for path in files if b"HUSH" in path.read_bytes()]
    assert modes == [0o600] * 4
    assert not rt.tune(**given).changed


def test_a_traceback_of_ours_is_masked(rt, monkeypatch):
    rt.expects_own_fault = True
    monkeypatch.setitem(table.STEPS, "plan", Step(lambda _session: int("rootpw=" + "hush".upper())))
    error = rt.step("plan").error
    assert ("Traceback" in error, "'rootpw=********'" in error, "HUSH" in error) == (True, True, False)


def test_the_page_masks_a_password_that_an_older_result_holds(rt):
    rt.settle()
    assert not rt.verify().error
    for path in rt.folder.glob("node1/**/latency.json"):
        document = json.loads(path.read_text())
        document["machine"]["kernel"]["cmdline"] += ["rd.iscsi.password=HUSH", "rootpw=a HUSH"]
        document["runs"][0]["command"].append("--token=HUSH")
        path.write_text(json.dumps(document))
    assert not rt.step("rebuild_page", groups={"all": ["node1"], "rt_hosts": ["node1"]}).error
    page = (rt.folder / "report.html").read_text()
    assert ("rd.iscsi.password=********" in page, "HUSH" in page) == (True, False)


def test_a_list_of_cpus_is_no_secret_and_a_key_of_the_same_form_is():
    secrets = {"rt_isolated_cpus": ["10-15"], "rt_boot_extra_args": ["rcu_nocbs=10-15"], "rt_sysctl": ["1234-5678"]}
    assert hide("isolcpus=domain,10-15 1234-5678", secrets) == "isolcpus=domain,10-15 ********"


def test_an_inventory_that_is_all_secret_tunes_verifies_and_finds_its_baseline(rt, machine, monkeypatch):
    given = {"rt_isolated_cpus": "4,6-7", "rt_verify_label": "nightly", "rt_verify_baseline": "previous"}
    vaulted = {name: [value] for name, value in given.items()}
    monkeypatch.setattr(Session, "secrets", property(lambda self: vars(self).setdefault("s", dict(vaulted))))
    rt.settle(**given)
    result = rt.tune().outcome["result"]
    assert (result["isolated_cpus"], "nohz_full=4,6-7" in result["boot_args"]) == ([4, 6, 7], True)
    machine.update(cyclictest={"maxima": {"6": 9}})
    assert not rt.verify().error
    machine.update(cyclictest={"maxima": {"6": 30}})
    assert "over the 9 us of the run of" in rt.verify().error
