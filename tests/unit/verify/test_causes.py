"""The causes of a failed gate, from a traced spike, from counts and from the hypervisor."""

import re

import pytest
from ansible_collections.quietcore.linux.plugins.plugin_utils._report.fleet import _fault_groups
from ansible_collections.quietcore.linux.plugins.plugin_utils._steps.verify.collect import _failure_message
from ansible_collections.quietcore.linux.plugins.plugin_utils._verify import causes, wording
from fake.reports import spike_of, thread
from lab.places import PROJECT

HOG = {"policy": "fifo", "priority": 99, "unit": "hog.service"}
NOT_FOUND = "The cause was not found."


def explained(spike=None, worst=1000, tool="cyclictest", why="", others=5, hypervisor=None, **given):
    """Return the report's entry for a run whose CPU 6 had the worst latency, after a search that found `spike`."""
    threads = [] if tool == "hwlatdetect" else [{"cpu": 5, "max_us": others}, {"cpu": 6, "max_us": worst}]
    entry = {"max_us": worst, "limit_us": given.get("limit_us", 70), "priority": 95, "threads": threads}
    witness = {"threads": [], "interrupts": [], "smis": None, **given}
    machine = {"virtual": given.get("virtual", False), "kernel": {"realtime": given.get("realtime", True)}}
    measurement = {
        "header": {"machine": machine},
        "job": {"runs": [{"tool": tool, "interval_us": 200}]},
        "result": {
            "runs": [{"witness": witness}],
            "explanation": {"run": 0, "seconds": 60, "why": why, "spike": spike},
        },
        "search": {"worst_us": given.get("sought", worst)},
        "hypervisor": hypervisor and {"host": "kvm1", "waits": [], "counted": [], "why": "", **hypervisor},
    }
    return {**entry, **causes.explain(measurement, 0, entry)}


def found(run):
    return [(cause["kind"], cause["name"], cause["us"], cause["evidence"]) for cause in run["causes"]]


def test_parts_are_added_up_by_name_and_crumbs_are_dropped():
    irq = ("irq", "eth0", 350, {"irq": 61})
    parts = ("thread", "hog", 300, HOG), irq, ("thread", "hog", 300, HOG), ("tick", "", 20), ("own", "", 30)
    run = explained(spike_of(*parts))
    assert found(run) == [("thread", "hog", 600, "trace"), ("irq", "eth0", 350, "trace")]
    assert [(cause["cpu"], cause["what"], cause["unit"]) for cause in run["causes"]] == [
        (6, "thread hog (fifo 99, hog.service)", "hog.service"),
        (6, "the interrupt eth0 (IRQ 61)", None),
    ]
    assert [(one["start_us"], one["us"]) for one in run["spike"]["timeline"]] == [
        (0, 300),
        (300, 350),
        (650, 300),
        (950, 20),
        (970, 30),
    ]
    assert run["explanation"] == "A spike of 1000 us was traced on CPU 6."


@pytest.mark.parametrize(
    "parts",
    [
        [("thread", "hog", 490), ("own", "", 510)],
        [("thread", "hog", 300), ("irq", "eth0", 300), ("unknown", "", 400)],
        [("thread", f"crumb{number}", 40) for number in range(25)],
    ],
    ids=["less than half", "more is unknown", "only crumbs"],
)
def test_a_spike_that_its_named_shares_do_not_explain_has_no_cause_and_is_still_drawn(parts):
    run = explained(spike_of(*parts))
    assert (run["causes"], run["explanation"].endswith(NOT_FOUND), run["spike"]["us"]) == ([], True, 1000)


@pytest.mark.parametrize(
    ("part", "machine", "words", "remedy"),
    [
        (("kernel", "dd", 1000), {"realtime": False}, "a kernel section in dd", "rt_kernel_install"),
        (("kernel", "dd", 1000), {}, "a kernel section in dd", "keep that thread off"),
        (("stall", "", 1000), {}, "ran nothing", "firmware"),
        (("stall", "C6", 1000), {}, "idle state C6", "rt_power_idle_latency_us"),
        (("stall", "C6", 1000), {"virtual": True}, "ran nothing", "hypervisor"),
        (("throttling", "rt", 1000), {}, "RT throttling", "rt_scheduler_throttling: false"),
        (("throttling", "fair-server", 1000), {}, "the fair server", "rt_scheduler_fair_server: false"),
        (("ipi", "call", 1000, {"sender": "perf", "unit": "a.scope"}), {}, "sent by perf, a.scope", "that sends it"),
        (("thread", "irq/61-eth0", 1000), {}, "thread irq/61-eth0", "rt_irq_pins"),
        (("irq", "nvme0q3", 1000), {}, "nvme0q3", "cannot be moved"),
        (("thread", "kworker/u16:1", 1000), {}, "kworker", "rt_scheduler_workqueues"),
        (("thread", "kworker/6:1", 1000), {}, "kworker", "that queue this work"),
        (("softirq", "NET_RX", 1000), {}, "the softirq NET_RX", "rt_irq_pins"),
        (("kernel", "a timer", 1000, {"function": "it_real_fn"}), {}, "in it_real_fn", "that set timers"),
        (("irq", "thermal_apic", 1000), {}, "thermal_apic", "cooling"),
        (("smi", "", 1000), {}, "an SMI", "firmware"),
    ],
)
def test_each_kind_has_its_words_and_its_remedy(part, machine, words, remedy):
    (cause,) = explained(spike_of(part), **machine)["causes"]
    assert words in cause["what"] and remedy in cause["remedy"]


def test_every_variable_in_a_remedy_exists():
    named = set(re.findall(r"\brt_\w+", (PROJECT / wording.__file__).read_text()))
    assert named and named <= set(re.findall(r"^\| `(\w+)`", (PROJECT / "docs/variables.md").read_text(), re.MULTILINE))


def test_a_shorter_spike_yields_to_counts_and_a_far_shorter_one_names_nothing():
    spike = spike_of(("irq", "eth0", 300))
    assert found(explained(spike)) == [("irq", "eth0", 300, "trace")]
    assert "much shorter than the gated 1000 us" in explained(spike)["explanation"]
    assert found(explained(spike, threads=[thread("hog", 900)])) == [("thread", "hog", 900, "counts")]
    assert found(explained(spike, worst=9000)) == []


def test_a_failed_percentile_is_explained_by_a_spike_of_its_own_length():
    run = explained(spike_of(("irq", "eth0", 30)), limit_us=2000, sought=30)
    assert (found(run), "shorter" in run["explanation"]) == ([("irq", "eth0", 30, "trace")], False)


def test_the_explanation_says_how_the_search_ended():
    assert explained()["explanation"] == f"No spike came again in 60 s of tracing. {NOT_FOUND}"
    assert explained(why="no tracefs.")["explanation"] == f"No spike could be traced: no tracefs. {NOT_FOUND}"


@pytest.mark.parametrize(
    ("given", "kinds"),
    [
        ({"threads": [thread("hog", 900)]}, ["thread"]),
        ({"threads": [thread("often", 20, us=900_000)]}, []),
        ({"threads": [thread("long before", 50_000)]}, []),
        ({"threads": [thread("below", 900, priority=50)]}, []),
        ({"threads": [thread("above oslat", 900, priority=50)], "tool": "oslat"}, ["thread"]),
        ({"threads": [thread("elsewhere", 900, cpu=5)]}, []),
        ({"threads": [thread("hog", 900)], "limit_us": 2000}, []),
        ({"threads": [{"cpu": 6, "name": "as 2.0.0 counted it", "policy": "fifo", "priority": 99, "us": 900}]}, []),
        ({"interrupts": [{"cpu": 6, "label": "61", "name": "eth0", "count": 10**6}]}, []),
        ({"smis": 3, "others": 900}, ["smi"]),
        ({"smis": 3}, []),
        ({"smis": 3, "worst": 90}, []),
        ({"threads": [thread("longer than the gap", 250)], "tool": "oslat", "worst": 90}, []),
        ({"smis": 3, "worst": 300_000, "others": 300_000}, []),
        ({"steal": [{"cpu": 6, "us": 40_000}], "worst": 50_000}, ["hypervisor"]),
        ({"steal": [{"cpu": 6, "us": 10_000}], "worst": 50_000}, []),
    ],
)
def test_counts_are_a_cause_only_if_they_can_account_for_the_length(given, kinds):
    assert [(kind, evidence) for kind, _name, _us, evidence in found(explained(**given))] == [
        (kind, "counts") for kind in kinds
    ]


def test_a_gap_of_hwlatdetect_is_a_stall_or_an_smi():
    assert found(explained(tool="hwlatdetect", threads=[thread("hog", 900)])) == [("stall", None, 1000, "trace")]
    assert found(explained(tool="hwlatdetect", smis=2)) == [("smi", None, 1000, "counts")]


@pytest.mark.parametrize(
    ("seen_as", "vcpu", "waited", "first"),
    [
        ("stall", 6, 1050, ("hypervisor", "backup", 900, "trace")),
        ("thread", 6, 1050, ("hypervisor", "backup", 900, "trace")),
        ("stall", None, 1050, ("hypervisor", "backup", 900, "trace")),
        ("thread", None, 1050, ("thread", None, 950, "trace")),
        ("stall", 5, 1050, ("stall", None, 950, "trace")),
        ("stall", 6, 300, ("stall", None, 950, "trace")),
        ("stall", 6, 9000, ("stall", None, 950, "trace")),
    ],
)
def test_a_silence_is_the_hypervisors_if_that_vcpu_waited_as_long(seen_as, vcpu, waited, first):
    wait = {**spike_of(("tick", "", 10), ("thread", "backup", waited - 10, HOG), cpu=3), "vcpu": vcpu}
    run = explained(spike_of((seen_as, "", 950), ("own", "", 50), silent_us=900), hypervisor={"waits": [wait]})
    assert found(run)[0] == first
    assert run["causes"][0]["host"] == ("kvm1" if first[0] == "hypervisor" else None)
    assert sum(one["us"] for one in run["spike"]["timeline"]) == 1000
    assert "firmware" not in run["causes"][0]["remedy"]


def test_the_hypervisors_counts_name_what_took_the_vcpu():
    def counted(waited, turn):
        vcpu = {"vcpu": 6, "longest_wait_us": waited, "threads": [thread("backup", turn, cpu=3)]}
        return explained(hypervisor={"counted": [vcpu]})

    assert found(counted(950, 900)) == [("hypervisor", "backup", 900, "counts")]
    assert counted(950, 900)["causes"][0]["what"] == "thread backup (fifo 99) on the hypervisor kvm1"
    assert found(counted(950, 30)) == [("hypervisor", None, 950, "counts")]
    assert found(counted(30, 900)) == []


def test_a_storm_makes_a_short_timeline_with_the_same_shares():
    run = explained(spike_of(*[("irq", "eth0", 9), ("ipi", "call", 1)] * 5000), worst=50_000)
    timeline = run["spike"]["timeline"]
    assert (len(timeline), sum(one["us"] for one in timeline if one["kind"] == "irq")) == (100, 45_000)


def message(run):
    return _failure_message({"reasons": [f"it measured {run['max_us']} us"], "not_live": []}, [run])


def test_the_message_leads_with_the_cause_and_has_no_control_characters():
    run = explained(spike_of(("irq", "a\x1b[2J\n\u202e{0}", 700), ("thread", "hog", 300)))
    assert message(run) == (
        "Cause: the interrupt a?[2J??{0} took 700 us of CPU 6. Remedy: move the interrupt to another CPU "
        "(rt_irq_pins). Also: thread hog took 300 us of CPU 6. it measured 1000 us. "
        "A spike of 1000 us was traced on CPU 6."
    )
    assert message(explained()) == f"it measured 1000 us. No spike came again in 60 s of tracing. {NOT_FOUND}"


def test_a_summary_groups_hosts_by_their_cause_whatever_its_figures():
    hosts = {"n1": ("hog", 900), "n2": ("hog", 1200), "n3": ("backup", 900)}
    verdicts = {
        host: {"passed": False, "reason": message(explained(spike_of(("thread", name, us)), worst=us))}
        for host, (name, us) in hosts.items()
    }
    groups = _fault_groups(verdicts, {host: {"unreachable": False} for host in hosts})
    assert [group["hosts"] for group in groups] == [["n1", "n2"], ["n3"]]
