"""rt_target through the real ansible-playbook, on inventories that have none of our groups."""

import json
import re

import pytest
from fake import libvirt
from fake.machine import FakeMachine
from lab import plays

HOSTS = ["web1", "web2", "web3", "db1"]
GROUPS = "[web]\nweb[1:3]\n[prod]\nweb[1:2]\ndb1\n[db]\nweb2\ndb1\n"


def inventory(folder, text):
    (folder / "hosts.ini").write_text(f"{text}\n[all:vars]\n" + plays.LOCAL.replace(" ", "\n"))
    return folder / "hosts.ini"


def machines(folder, names, variables="rt_isolated_cpus=5-7"):
    return "".join(f"{name} rt_fixture_root={FakeMachine(folder / name).create().root} {variables}\n" for name in names)


def summary(folder):
    return json.loads((folder / "rt-reports/summary.json").read_text())


def hosts_by_play(played):
    parts = re.split(r"^PLAY \[(.*?)\].*", played.output.partition("PLAY RECAP")[0], flags=re.MULTILINE)[1:]
    found = (set(re.findall(r"^(?:ok|changed|fatal): \[(\w+)\]", text, re.MULTILINE)) for text in parts[1::2])
    return list(zip(parts[::2], found))[1:-2]


@pytest.mark.parametrize(
    ("target", "wanted"),
    [("web:&prod:!db", ["web1"]), (["db?", "web[0]"], ["db1", "web1"]), (" web3 , db1", ["db1", "web3"]), ("", [])],
)
def test_any_pattern_chooses_the_hosts(tmp_path, target, wanted):
    played = plays.play("audit", inventory(tmp_path, GROUPS), "--list-hosts", cwd=tmp_path, rt_target=target)
    listed = played.output.partition("play #2")[2].partition("play #3")[0].partition("hosts (")[2]
    assert (played.status, sorted(listed.split()[1:])) == (0, wanted)


def test_only_the_hosts_in_both_the_pattern_and_the_limit_are_touched(tmp_path):
    hosts = inventory(tmp_path, machines(tmp_path, HOSTS) + GROUPS + "[rt_hosts]\ndb1")
    before = {name: FakeMachine(tmp_path / name).snapshot() for name in HOSTS}
    played = plays.play("tune", hosts, "--limit", "prod", "--tags", "rt_irq", cwd=tmp_path, rt_target="web")
    assert (played.status, list(summary(tmp_path)["hosts"])) == (0, ["web1", "web2"])
    assert [name for name in HOSTS if FakeMachine(tmp_path / name).snapshot() != before[name]] == ["web1", "web2"]


@pytest.mark.parametrize(
    ("playbook", "arguments", "said"),
    [
        ("verify", [], "or name your own hosts or groups with -e rt_target=PATTERN"),
        ("tune", ["-e", "rt_target=wbe"], "rt_target='wbe': no host matches"),
        ("plan", ["-e", "rt_target=web", "--limit", "db1"], "rt_target='web': no host matches"),
        ("capture", ["-e", "rt_target=~web("], "Invalid host list pattern"),
        ("report", ["-e", "rt_target=web:!"], "no host matches"),
    ],
)
def test_a_run_without_a_host_fails_and_names_the_variable(tmp_path, playbook, arguments, said):
    played = plays.play(playbook, inventory(tmp_path, GROUPS), *arguments, cwd=tmp_path)
    assert (played.status, said in played, "rt_target=" in played) == (2, True, True)
    assert playbook == "report" or summary(tmp_path)["passed"] is False


def test_the_inventory_cannot_hold_the_pattern(tmp_path):
    hosts = inventory(tmp_path, f"{GROUPS}[db:vars]\nrt_target=db\n[rt_hosts]\n{machines(tmp_path, ['web1'])}")
    before = FakeMachine(tmp_path / "web1").snapshot()
    played = plays.play("tune", hosts, cwd=tmp_path)
    assert (played.status, "Remove it there, and give it with -e rt_target=" in played) == (2, True)
    assert FakeMachine(tmp_path / "web1").snapshot() == before


@pytest.fixture
def site(tmp_path):
    """An inventory with a guest, its hypervisor and a plain host."""
    libvirt.binding()
    hosts = {name: {"rt_fixture_root": str(FakeMachine(tmp_path / name).create().root)} for name in ("vm", "kvm", "pc")}
    FakeMachine(tmp_path / "kvm")["run/libvirt/libvirt-sock"] = ""
    for unit in ("libvirtd.socket", "libvirtd.service"):
        FakeMachine(tmp_path / "kvm").add_unit(unit)
    (tmp_path / "kvm.xml").write_text(f"<node>{libvirt.xml('vnf')}</node>")
    domain = {"name": "vnf", "host": "vm", "cpus": "5-6"}
    hosts["kvm"].update(rt_domain_uri=f"test://{tmp_path}/kvm.xml", rt_domains=[domain])
    hosts["vm"]["rt_isolated_cpus"] = "1"
    shared = {"ansible_connection": "local", "ansible_become": False, "ansible_python_interpreter": "/usr/bin/python3"}
    group = {"hosts": hosts, "vars": {**shared, "rt_isolated_cpus": "5-7"}}
    (tmp_path / "hosts.json").write_text(json.dumps({"site": group}))
    return tmp_path / "hosts.json"


def test_a_hypervisor_is_tuned_before_its_guest_and_reverted_after_it(site, tmp_path):
    played = plays.play("tune", site, "--tags", "rt_irq", cwd=tmp_path, rt_target="site")
    assert hosts_by_play(played) == [("Tune hosts and hypervisors", {"kvm", "pc"}), ("Tune guests", {"vm"})]
    stored = {name: json.loads(FakeMachine(tmp_path / name)["etc/quietcore/irq.json"]) for name in ("vm", "kvm", "pc")}
    assert [plan["machine_kind"] for plan in stored.values()] == ["guest", "hypervisor", "host"]
    played = plays.play("revert", site, cwd=tmp_path, rt_target="site", rt_revert_confirm=True)
    assert hosts_by_play(played) == [("Revert guests", {"vm"}), ("Revert hosts and hypervisors", {"kvm", "pc"})]


def test_a_guest_waits_for_a_hypervisor_that_has_failed(site, tmp_path):
    site.write_text(site.read_text().replace('"5-6"', '"5-99"'))
    plays.play("tune", site, cwd=tmp_path, rt_target="kvm,vm")
    assert summary(tmp_path)["hosts"]["vm"]["fault"] == "not touched, because its hypervisor kvm failed."


def test_a_guest_finds_its_entry_on_a_hypervisor_outside_the_pattern(site, tmp_path):
    site.write_text(site.read_text().replace('"5-6"', '"5-6", "realtime_vcpus": "1"'))
    plays.play("plan", site, cwd=tmp_path, rt_target="vm", rt_isolated_cpus="1-2")
    (fault,) = summary(tmp_path)["faults"]
    assert (list(summary(tmp_path)["hosts"]), "kvm" in fault["fault"], "vnf" in fault["fault"]) == (["vm"], True, True)


def test_a_host_outside_the_pattern_does_not_help_a_measurement(site, tmp_path):
    load = {"rt_verify_load_on": "hypervisor", "rt_verify_scenarios": "cpu", "rt_max_latency_us": 70}
    plays.play("verify", site, cwd=tmp_path, rt_target="vm", rt_verify_require_tuning=False, **load)
    assert "needs its hypervisor kvm, which is outside the pattern" in summary(tmp_path)["hosts"]["vm"]["fault"]


def test_domains_that_cannot_be_read_stop_the_run_before_a_guest_is_tuned_as_a_host(tmp_path):
    hosts = inventory(tmp_path, machines(tmp_path, ["vm"]) + machines(tmp_path, ["kvm"], "rt_domains='{{ absent }}'"))
    played = plays.play("tune", hosts, cwd=tmp_path, rt_target="all")
    assert (played.status, "not known which hosts are guests" in played, "PLAY [Tune" in played) == (2, True, False)


def test_a_guest_cannot_have_domains(site, tmp_path):
    site.write_text(site.read_text().replace('"rt_isolated_cpus": "1"', '"rt_domains": [{"name": "a", "cpus": 5}]'))
    plays.play("plan", site, cwd=tmp_path, rt_target="vm")
    assert "this host is a guest, which gets no domains" in summary(tmp_path)["hosts"]["vm"]["fault"]
