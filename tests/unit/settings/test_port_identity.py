"""A port is the same device by its name, its MAC address or its PCI address, and after a rename."""

import json
from pathlib import Path

import pytest
from ansible_collections.quietcore.linux.plugins.module_utils._engine.services import guest_devices
from ansible_collections.quietcore.linux.plugins.module_utils._machine.devices.port_names import Nic, matching
from ansible_collections.quietcore.linux.plugins.module_utils._machine.fixture import FixtureHost
from fake import pooled_host, sriov
from fake.network import add_interface
from fake.pooled_host import MAC, guest, variables, vlans_of
from releases.machines import restore

SPELLINGS = ["fh0", "AF:00.0", "02-00-00-00-AF-00"]
# What the code of 2.0.0 stored for `variables("fh0")`: its files, its units, the two domains and the port's state.
STORED = json.loads((Path(__file__).parents[2] / "samples/hosts/pool-tuned-by-2.0.0.json").read_text())
pytestmark = pytest.mark.parametrize("machine", [pooled_host.SHAPE], indirect=True)


@pytest.fixture(autouse=True)
def server(virt, machine):
    pooled_host.add_port(machine)
    virt.define("c")


@pytest.fixture
def tuned(rt, virt):
    for name in "ab":
        virt.define(name)
    rt.tune(**variables("fh0"), rt_allow_disruption=True)
    boot(rt)
    rt.tune(**variables("fh0"))


@pytest.fixture
def tuned_by_2_0_0(rt, virt, machine):
    restore(machine, STORED)
    machine.update(fh0=STORED["port"])
    boot(rt)
    for xml in STORED["domains"]:
        virt.connection.defineXML(xml)


def boot(rt):
    sriov.set_count(rt.machine, 0)
    rt.reboot()
    assert guest_devices.make_functions(FixtureHost(str(rt.machine.root)))


def rename(machine):
    """The stand-ins for tc and ethtool keep a port's state under its name."""
    sriov.rename(machine, "fh0", "fh0np0")
    machine.update(fh0np0=machine.state["fh0"])


def run_guests(virt, machine):
    for number, name in enumerate("ab"):
        virt[name].create()
        sriov.bind(machine, number, "vfio-pci")


def waiting(ran):
    return [row["target"] for row in ran.outcome["rows"] if row["state"] == "pending"]


@pytest.mark.parametrize("first", SPELLINGS)
def test_another_spelling_changes_nothing(rt, virt, machine, first):
    for name in "ab":
        virt.define(name)
    rt.settle(**variables(first), rt_allow_disruption=True)
    run_guests(virt, machine)
    before = machine.snapshot()
    for other in SPELLINGS:
        ran = rt.tune(**variables(other))
        assert (ran.changed, waiting(ran), ran.requests) == (False, [], ["survey"])
        assert not rt.step("audit", **variables(other)).error
    assert machine.snapshot() == before


def test_a_boot_finds_a_renamed_port_and_either_name_changes_nothing(rt, machine, tuned):
    rename(machine)
    machine.update(fh0np0={**machine.state["fh0"], "gro": "on", "qdiscs": []})
    boot(rt)
    assert (sriov.count(machine), machine.state["functions"][1]["trust"]) == (4, True)
    assert (machine.state["fh0np0"]["gro"], len(machine.state["fh0np0"]["qdiscs"])) == ("off", 1)
    assert machine["proc/irq/91/smp_affinity_list"] == "8"
    assert not rt.tune(**variables("fh0np0")).changed
    ran = rt.tune(**variables("fh0"))
    assert not ran.changed and "the port that was fh0 is now fh0np0" in ran.text


def test_a_name_that_has_passed_to_another_port_is_refused(rt, machine, tuned):
    rename(machine)
    add_interface(machine, "fh0")
    assert f'now the port "02:00:00:00:00:07", and was "{MAC}"' in rt.refusal(**variables("fh0"))
    boot(rt)
    assert machine.state["fh0"]["gro"] == "on"
    assert not rt.tune(**variables(MAC)).changed


@pytest.mark.parametrize("host", ["tuned", "tuned_by_2_0_0"])
@pytest.mark.parametrize("is_predictable", [True, False])
def test_a_guest_that_has_left_the_inventory_keeps_its_vf_after_a_rename(
    rt, virt, machine, request, host, is_predictable
):
    request.getfixturevalue(host)
    rename(machine)
    sriov.set_count(machine, 0)
    if not is_predictable:
        del machine[f"sys/bus/pci/devices/{sriov.PORT}/sriov_offset"]
    rt.variables.update(variables("fh0np0"), rt_domains=[guest("a", 20), guest("c", 40)], rt_allow_disruption=True)
    rt.tune()
    assert [vlans_of(virt, name) for name in "abc"] == [[(0, 20)], [(1, 30)], [(2, 40)]]
    ran = rt.tune()
    assert (ran.changed, waiting(ran)) == (False, [])


def test_a_renamed_pool_keeps_its_guests_vfs_while_they_are_away(rt, virt, machine, tuned):
    sriov.set_count(machine, 0)
    domains = [{**guest(name), "nics": [{"sriov": "du", "vlan": 9}]} for name in "cb"]
    rt.tune(
        rt_isolated_cpus="auto", rt_sriov={"du": {"pf": MAC, "vfs": 4}}, rt_domains=domains, rt_allow_disruption=True
    )
    assert [vlans_of(virt, name) for name in "abc"] == [[(0, 20)], [(1, 9)], [(2, 9)]]


@pytest.mark.parametrize("port", SPELLINGS)
def test_a_host_of_2_0_0_is_taken_over_as_it_runs(rt, virt, machine, tuned_by_2_0_0, port):
    run_guests(virt, machine)
    before = [(virt[name].ID(), virt.stored(name)) for name in "ab"]
    calls = len(machine.calls())
    ran = rt.tune(**variables(port), rt_allow_guest_restart=True, rt_allow_disruption=True)
    assert (waiting(ran), ran.outcome["result"]["reboot_pending"]) == ([], False)
    assert [(virt[name].ID(), virt.stored(name)) for name in "ab"] == before
    writes = ("ip link set", "tc qdisc add", "tc qdisc del", "ethtool --features")
    assert [line for line in machine.calls()[calls:] if line.startswith(writes)] == []
    assert not rt.tune(**variables("fh0")).changed
    rename(machine)
    for number, name in enumerate("ab"):
        virt[name].destroy()
        sriov.bind(machine, number, "iavf")
    rt.step("revert", rt_revert_confirm=True, rt_allow_disruption=True)
    assert (sriov.count(machine), machine.state["fh0np0"]["gro"], machine.state["fh0np0"]["qdiscs"]) == (0, "on", [])


def edit_stored(machine, path, edit):
    document = json.loads(machine[path])
    edit(document["settings"])
    machine[path] = json.dumps(document)


def test_originals_under_two_spellings_ask_for_no_reboot(rt, virt, machine, tuned_by_2_0_0):
    def add_twins(settings):
        on_port = [one for one in settings if "pf" in one["options"]]
        settings += json.loads(json.dumps(on_port).replace("fh0", sriov.PORT))

    edit_stored(machine, "var/lib/quietcore/sriov.json", add_twins)
    run_guests(virt, machine)
    ran = rt.tune(**variables(sriov.PORT), rt_allow_disruption=True)
    assert (waiting(ran), sriov.count(machine), machine.state["functions"][0]["trust"]) == ([], 4, True)
    assert not rt.tune(**variables(sriov.PORT)).changed


def test_a_vf_that_was_given_twice_stays_with_the_guest_that_has_left_the_inventory(rt, virt, machine, tuned_by_2_0_0):
    for path in ("etc/quietcore/domain.json", "var/lib/quietcore/domain.json"):
        text = machine[path].replace('"number": 0', '"number": 1').replace("af:01.0", "af:01.1")
        machine[path] = text.replace(r"slot=\"0x01\" function=\"0x0\"", r"slot=\"0x01\" function=\"0x1\"")
    virt.connection.defineXML(virt.stored("a").replace("slot='0x01' function='0x0'", "slot='0x01' function='0x1'"))
    rt.tune(**{**variables("fh0"), "rt_domains": [guest("a", 20)]})
    assert [vlans_of(virt, name) for name in "ab"] == [[(0, 20)], [(1, 30)]]


@pytest.mark.parametrize("near", SPELLINGS)
def test_near_takes_any_spelling(rt, near):
    domains = [{"name": "c", "cpus": "auto", "near": near}]
    assert not rt.step(
        "plan", rt_isolated_cpus="auto", rt_reserved={"cores": 1, "near": near}, rt_domains=domains
    ).error
    assert (rt.report("plan")["reserved_cpus"], rt.report("plan")["domains"]["c"]["cpus"]) == ([15], [9, 10])


def test_rt_skip_takes_any_spelling(rt, machine, tuned):
    ran = rt.tune(**variables(MAC), rt_skip=[f"{MAC} offloads *"], rt_allow_disruption=True)
    assert machine.state["fh0"]["gro"] == "on" and "matches no setting" not in ran.text


@pytest.mark.parametrize(
    ("variable", "key", "more"), [("rt_network_interfaces", "name", {}), ("rt_irq_pins", "device", {"cpus": 0})]
)
def test_one_port_under_two_spellings_is_named_twice(rt, variable, key, more):
    assert "is named twice" in rt.refusal(**{variable: [{key: port, **more} for port in ("fh0", sriov.PORT)]})


@pytest.mark.parametrize(
    ("now", "found"),
    [
        pytest.param(
            [("eth0", "0000:af:00.0", "02:00:00:00:00:01"), ("eth1", "0000:b0:00.0", MAC)], ["eth1"], id="shifted"
        ),
        pytest.param([("eth5", "0000:af:00.0", "02:00:00:00:00:01")], ["eth5"], id="replaced"),
        pytest.param([("eth0", "0000:01:00.0", "02:00:00:00:00:01")], [], id="only its name"),
    ],
)
def test_the_mac_counts_before_the_pci_address_and_a_name_never_against_both(machine, now, found):
    nics = [Nic(*one, spellings=one) for one in now]
    assert [nic.name for nic in matching(f"eth0 (0000:af:00.0, {MAC})", nics)] == found
