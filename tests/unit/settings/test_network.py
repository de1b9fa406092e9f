import errno
import json
import zlib

import pytest
from ansible_collections.quietcore.linux.plugins.module_utils._engine import requests, writers
from ansible_collections.quietcore.linux.plugins.module_utils._engine.services import undo
from ansible_collections.quietcore.linux.plugins.module_utils._machine.fixture import FixtureHost
from fake.network import add_interface

CONTROL = {"name": "control", "ports": ["udp/319"]}
CBS = "idleslope 20000 sendslope -980000 hicredit 30 locredit -1470"


@pytest.fixture(autouse=True)
def interfaces(machine):
    add_interface(machine, "lan7", 4)
    add_interface(machine, "lan1", 1, "02:00:00:00:00:01")


def link(**entry):
    return {"rt_network_interfaces": [{"name": "lan7", **entry}]}


def qdiscs(rt, **entry):
    rt.tune("network", **link(**entry))
    return rt.machine.state["lan7"]["qdiscs"]


def test_classes_stand_beneath_a_rate_and_a_second_run_changes_nothing(rt):
    entry = {"rate": "100 Mbit/s", "classes": [CONTROL, {"name": "video", "rate": "20M"}]}
    assert qdiscs(rt, **entry) == [
        "tbf 7c00: root rate 100000000bit burst 12500 latency 50ms",
        "prio 7c01: parent 7c00:1 bands 3 priomap 2 2 2 2 2 1 0 2 2 2 2 2 2 2 2 2",
        "tbf 7c02: parent 7c01:2 rate 20000000bit burst 3036 latency 50ms",
    ]
    again = rt.tune("network", **link(**entry))
    assert (again.changed, again.requests) == (False, ["survey"])


def test_gates_follow_their_classes_when_the_queues_are_in_another_order(rt):
    gates = {"sched-entry": ["S 01 300000", "s 0x2 700000"], "base_time": 5}
    assert qdiscs(rt, classes=[{"name": "control", "queue": 3, "cbs": CBS}], taprio=gates) == [
        "taprio 7c00: root num_tc 2 map 0 0 0 0 0 0 1 0 0 0 0 0 0 0 0 0 queues 3@0 1@3 "
        "base-time 5 clockid CLOCK_TAI sched-entry S 02 300000 sched-entry S 01 700000",
        f"cbs 7c01: parent 7c00:4 {CBS}",
    ]


def test_etf_gets_a_priority_that_neither_ssh_nor_arp_has(rt):
    assert qdiscs(rt, classes=[{"name": "timed", "etf": "delta 300000 deadline_mode"}]) == [
        "mqprio 7c00: root num_tc 2 map 1 1 1 1 1 0 1 1 1 1 1 1 1 1 1 1 queues 1@0 3@1 hw 0",
        "etf 7c01: parent 7c00:1 delta 300000 deadline_mode clockid CLOCK_TAI",
    ]


def test_pfifo_fast_replaces_a_live_mq_root(rt):
    assert qdiscs(rt, qdisc="pfifo_fast") == ["pfifo_fast 7c00: root"]


@pytest.mark.parametrize("name", ["02:00:00:00:00:07", "02-00-00-00-00-07", "0200.0000.0007", " lan7 "])
def test_a_class_takes_its_queues_interrupt_to_its_workload(rt, machine, name):
    machine.add_thread(5_100_000, "irq/62-lan7-rx-1", 0, priority=50)
    classes = [{"name": "control", "queue": 1, "workload": "robot"}]
    rt.tune(
        "network",
        **link(name=name, classes=classes),
        rt_workload_services=[{"name": "robot", "cpus": 6, "priority": 90}],
    )
    assert [machine[f"proc/irq/{irq}/smp_affinity_list"] for irq in (61, 62)] == ["0-4", "6"]
    assert machine.priority("irq/62-lan7-rx-1") == 91


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ({"name": "lan8"}, "no such interface. Choose from lan1, lan7"),
        ({"name": 'a"; flush ruleset'}, "give an interface"),
        ({"name": 41135085296}, "MAC address in quotes"),
        ({"name": "lan1", "qdisc": "mqprio", "classes": [CONTROL]}, "this interface has one. Use prio"),
        ({"qdisc": "mqprio", "classes": [{"name": name} for name in "abcd"]}, "more than its 4 queues"),
        ({"classes": [{"name": "a", "queue": 4}]}, "Choose from 0 to 3"),
        ({"classes": [{"name": "a", "queue": 1}, {"name": "b", "queue": 1}]}, "same queue"),
        ({"classes": [CONTROL], "taprio": "sched-entry S 04 1000"}, "a mask of 2 bits"),
        ({"classes": [CONTROL], "taprio": "sched-entry S 03 0"}, "no valid gate"),
        ({"classes": [CONTROL], "taprio": "sched-entry S 01 1000"}, "the gate of the rest never opens"),
        ({"classes": [CONTROL], "taprio": "sched-entry S 03 1000 cycle-time 10"}, "cut off"),
        ({"classes": [CONTROL], "taprio": "sched-entry S 03"}, "cannot take this value"),
        ({"classes": [CONTROL], "qdisc": "taprio"}, "lacks sched-entry"),
        ({"classes": [{"name": "a", "cbs": "idleslope 1 dev eth0"}]}, "no such parameter"),
        (
            {"classes": [{"name": "a", "etf": "delta 1", "priority": 6}]},
            "by priority 6 this class would carry SSH or ARP",
        ),
        ({"classes": [{"name": "a", "etf": "delta 1", "ports": "1-100"}]}, "by port 22"),
        ({"classes": [{"name": "a", "etf": "delta 1", "dscp": "AF21"}]}, "by DSCP 18"),
        ({"classes": [{"name": "a", "etf": "delta 1", "services": "ssh"}]}, "by ssh.service"),
        ({"classes": [{"name": "a", "ports": "70000"}]}, "not a port"),
        ({"classes": [{"name": "a", "workload": "robot"}]}, "not in rt_workload_services"),
        ({"classes": [{"name": "a", "cpus": 6, "irq_priority": 40}]}, "Choose from 51 to 98"),
        ({"classes": [{"name": "a", "queue": 2}], "rate": "1M"}, "cannot stand beneath a rate"),
        ({"rate": "10mbps"}, "may mean bytes"),
        ({"coalesce": {"rx-usec": 0}}, "no such setting"),
    ],
)
def test_bad_input_is_refused_before_any_write(rt, machine, entry, words):
    assert words in rt.refusal("network", **link(**entry))
    assert machine.calls("tc qdisc add") == []


def test_someone_elses_qdisc_is_neither_replaced_nor_reverted(rt, machine):
    def set_root(*lines):
        machine.update(lan7={**machine.state["lan7"], "qdiscs": lines})

    set_root("htb 1: root")
    assert "someone else set up (htb 1:)" in rt.refusal("network", **link(classes=[CONTROL]))
    set_root()
    qdiscs(rt, classes=[CONTROL])
    set_root("htb 1: root")
    assert rt.revert().state("lan7 qdisc") == "kept"
    assert machine.state["lan7"]["qdiscs"] == ["htb 1: root"]


def test_ports_read_as_people_write_them_and_the_first_class_wins(rt, machine):
    qdiscs(rt, classes=[{"name": "a", "ports": "319/UDP"}, {"name": "b", "ports": ["tcp 80:90"], "dscp": ["EF"]}])
    assert [
        rule.split(" comment")[0].split('"lan7" ')[1].replace("counter meta priority set ", "")
        for rule in machine.state["rules"]
    ] == [
        *["ip6 dscp 46 0:5", "ip dscp 46 0:5", "tcp dport 80-90 0:5", "tcp sport 80-90 0:5"],
        *["udp dport 319 0:6", "udp sport 319 0:6"],
    ]


def test_what_resets_a_link_waits_for_consent_also_at_an_event_and_then_stays(rt, machine):
    rt.variables.update(
        link(channels={"Combined": 6}, eee=False, coalesce={"rx_usecs": 0}, classes=[{"name": "a", "queue": 5}])
    )
    ran = rt.tune("network")
    rt.event()
    assert [ran.state(target) for target in ("channels", "eee", "coalesce", "qdisc")] == [
        "pending",
        "pending",
        "ok",
        "pending",
    ]
    assert [machine.state["lan7"][key] for key in ("combined", "eee", "rx-usecs")] == [4, "on", "0"]
    rt.tune("network", rt_allow_disruption=True)
    tuned = machine.state["lan7"]
    assert (tuned["combined"], tuned["eee"], len(tuned["qdiscs"])) == ("6", "off", 1)
    add_interface(machine, "lan7", 4)
    rt.event()
    assert machine.state["lan7"] == tuned
    rt.revert()
    assert [machine.state["lan7"][key] for key in ("combined", "eee", "rx-usecs", "qdiscs")] == ["4", "on", "3", []]


def test_a_queue_on_an_isolated_cpu_is_the_highest_and_gets_no_other_flows(rt, machine):
    def spread():
        return [bool(weight) for weight in machine.state["lan7"]["weights"]]

    ran = rt.tune("network", **link(classes=[{**CONTROL, "cpus": 6}, {"name": "video"}]))
    assert "queues 1@0 2@1 1@3" in machine.state["lan7"]["qdiscs"][0]
    assert spread() == [True, True, True, False]
    assert "unless you add receive_filter" in ran.text
    assert not rt.tune("network", **link(classes=[{**CONTROL, "cpus": 6}, {"name": "video"}])).changed
    assert "ARP" in rt.tune("network", **link(classes=[{**CONTROL, "cpus": 6, "queue": 0}])).text
    assert spread() == [False, True, True, True]
    rt.revert()
    assert spread() == []


def test_a_nic_that_cannot_filter_by_port_is_a_conflict(rt, machine):
    rt.settle(**link(classes=[{**CONTROL, "cpus": 6, "queue": 1, "receive_filter": True}]))
    assert not rt.step("audit").error
    machine.update(lan7={**machine.state["lan7"], "ntuple": "off [fixed]"})
    assert "cannot filter by port" in rt.step("audit").text


def test_marks_follow_the_vlans_and_bridges_on_top_of_an_interface(rt, machine):
    def marked(table):
        return sorted({rule.split('"')[1] for rule in machine.state.get(table) or ()})

    rt.tune("network", **link(classes=[CONTROL]))
    assert (marked("rules"), marked("bridge rules")) == (["lan7"], [])
    for path in ("lan7/upper_lan7.5", "lan7.5/upper_br0", "lan7.5/brport"):
        machine[f"sys/class/net/{path}/uevent"] = ""
    rt.event()
    assert (marked("rules"), marked("bridge rules")) == (["br0", "lan7", "lan7.5"], ["lan7.5"])
    rt.revert()
    assert (machine.state["rules"], machine.state["bridge rules"]) == (None, None)


def test_a_receive_filter_steers_ports_to_the_queue(rt, machine):
    rt.tune("network", **link(classes=[{**CONTROL, "queue": 2, "receive_filter": True}]), rt_allow_disruption=True)
    assert machine.state["lan7"]["filters"] == {"319": "2"}
    rt.revert()
    assert (machine.state["lan7"]["filters"], machine.state["lan7"]["ntuple"]) == ({}, "off")


def test_steering_loses_only_the_isolated_cpus_unless_they_are_asked_for(rt, machine):
    rps, xps = (f"sys/class/net/lan7/queues/{name}" for name in ("rx-1/rps_cpus", "tx-1/xps_cpus"))
    machine[rps] = machine[xps] = "f3"
    rt.tune("network", **link(xps_cpus="6"))
    assert (machine[rps], machine[xps]) == ("00000013", "00000040")
    assert not rt.tune("network", **link(xps_cpus="6")).changed
    rt.revert()
    assert (machine[rps], machine[xps]) == ("000000f3", "000000f3")


def never_confirmed(rt, monkeypatch, instead):
    """Change a confirmed rate of 9M to 1M, with something else in place of the confirmation."""
    before = qdiscs(rt, rate="9M")
    confirm = writers.WRITERS["confirm"]
    with monkeypatch.context() as patch:
        patch.setitem(writers.WRITERS, "confirm", lambda *request: (instead(), confirm(*request)))
        ran = rt.step("tune", ["network"], **link(rate="1M"))
    assert "cut the controller off for 120 s, and was undone" in ran.error
    assert rt.machine.state["lan7"]["qdiscs"] == before
    assert "9000000bit" in rt.machine["etc/quietcore/network.json"]


def test_an_unconfirmed_change_undoes_itself(rt, machine, monkeypatch):
    def wait():
        assert "1000000bit" in machine.state["lan7"]["qdiscs"][0]
        assert "--seconds=120" in rt.undoers[-1]
        undo.wait_and_undo(
            FixtureHost(str(machine.root)), json.loads(machine["var/lib/quietcore/network.undo"])["token"], 0
        )

    never_confirmed(rt, monkeypatch, wait)


def test_a_reboot_undoes_an_unconfirmed_change(rt, monkeypatch):
    never_confirmed(rt, monkeypatch, rt.reboot)


def test_the_reply_before_a_confirmation_is_more_than_a_choked_link_lets_out(rt, monkeypatch):
    answer, sizes = requests.answer, {}

    def measured(request, program):
        reply = answer(request, program)
        sizes[request["do"]] = len(zlib.compress(json.dumps(reply).encode()))
        return reply

    monkeypatch.setattr(requests, "answer", measured)
    rt.tune("network", **link(rate="8bit"))
    two_jumbo_frames = 2 * 9018
    assert sizes["apply"] > two_jumbo_frames > sizes["confirm"]


def test_a_confirmed_change_stays(rt, machine):
    built = qdiscs(rt, rate="9M")
    undo.wait_and_undo(FixtureHost(str(machine.root)), rt.undoers[0][4].removeprefix("--token="), 0)
    rt.reboot()
    assert machine.state["lan7"]["qdiscs"] == built


@pytest.mark.parametrize("entry", [{}, {"xps_cpus": "1"}])
def test_a_queue_in_no_class_has_no_xps_to_read(rt, unreadable, entry):
    unreadable("*/tx-0/xps_cpus", errno.EINVAL)
    rt.settle(**link(classes=[{**CONTROL, "queue": 1}], **entry))
    assert not rt.step("audit").error
