"""Gating a host that we have not tuned, with rt_verify_require_tuning: false."""

import pytest
from ansible_collections.quietcore.linux.plugins.plugin_utils._report.lines import outcome_lines

CPU = "sys/devices/system/cpu"
UNCHECKED = "the tuning was not checked"
MEASURING = ("prepare_measuring", "start_measuring", "wait", "judge")


@pytest.fixture
def untuned(rt):
    del rt.variables["rt_isolated_cpus"]
    rt.variables["rt_verify_require_tuning"] = False
    return rt


@pytest.mark.parametrize(
    ("isolcpus", "nohz_full", "variables", "measured", "housekeeping"),
    [
        ("", "(null)", {}, "0-7", "0-7"),
        ("5-7", "2-7", {}, "5-7", "0-4"),
        ("", "6-7", {}, "6-7", "0-5"),
        ("0-1,6-11", "", {}, "0-1,6-7", "2-5"),
        ("5-7", "", {"rt_verify_cpus": "2,5"}, "2,5", "0-4"),
        ("5-7", "", {"rt_isolated_cpus": "2-3"}, "2-3", "0-1,4"),
        ("5-7", "", {"rt_reserved": {"cpus": 7}, "rt_boot_extra_args": ["nosmt"]}, "5-6", "0-4"),
    ],
)
def test_the_cpus_to_measure(untuned, machine, isolcpus, nohz_full, variables, measured, housekeeping):
    machine[f"{CPU}/isolated"], machine[f"{CPU}/nohz_full"] = isolcpus, nohz_full
    assert not untuned.verify(**variables).error
    assert {f"--affinity={measured}", f"--mainaffinity={housekeeping}"} <= set(machine.calls("cyclictest")[-1].split())


@pytest.mark.parametrize(
    ("path", "text"), [("proc/1/status", "Cpus_allowed_list:\t0-5"), ("sys/fs/cgroup/cpuset.cpus.isolated", "6-7")]
)
def test_it_measures_the_cpus_that_assess_finds_isolated(untuned, machine, path, text):
    machine[path] = text
    assert not untuned.verify().error
    assert "--affinity=6-7" in machine.calls("cyclictest")[-1].split()


@pytest.mark.parametrize(("isolcpus", "priority"), [("5-7", 0), ("", 80)])
def test_a_workload_is_protected(untuned, machine, isolcpus, priority):
    machine[f"{CPU}/isolated"] = isolcpus
    machine.add_thread(5_000_000, "control", 6, priority=priority, kernel=False)
    assert "the CPUs are in use: control" in untuned.verify().error
    assert (machine.calls("cyclictest"), untuned.report("latency")["tuning_unchecked"]) == ([], True)


@pytest.mark.parametrize("variables", [{}, {"rt_isolated_cpus": "5-7"}])
def test_the_refusal_of_an_untuned_host_names_the_variable(untuned, variables):
    assert "-e rt_verify_require_tuning=false" in untuned.verify(rt_verify_require_tuning=None, **variables).error


def test_drift_on_a_tuned_host_gets_no_such_advice(rt, machine):
    rt.settle()
    machine["proc/sys/kernel/watchdog"] = "1"
    error = rt.verify().error
    assert ("not live" in error, "rt_verify_require_tuning" in error) == (True, False)


def test_a_rollouts_gate_refuses_before_any_write(rt):
    said = rt.refusal(rt_verify_require_tuning=False, rt_reboot_verify=True, rt_max_latency_us=70)
    assert "rt_reboot_verify has to check the tuning" in said


def test_site_refuses_before_any_write(rt, machine):
    before = machine.snapshot()
    summary = rt.play("site", "tune", "prepare_measuring", rt_verify_require_tuning=False)
    assert "site has to check the tuning" in summary["hosts"]["node1"]["fault"]
    assert machine.snapshot() == before


def test_a_pass_leaves_a_failed_audits_metrics_and_claims_nothing_about_settings(rt, machine):
    rt.variables["rt_prometheus_dir"] = "/var/lib/node"
    rt.play("audit", "audit")
    assert rt.play("verify", *MEASURING, rt_verify_require_tuning=False)["passed"] is True
    assert 'quietcore_passed{playbook="audit"} 0' in machine["var/lib/node/quietcore_audit.prom"]
    assert "quietcore_settings" not in machine["var/lib/node/quietcore_verify.prom"]


def test_a_run_that_was_never_collected_still_says_so(untuned):
    for step in MEASURING[:3]:
        untuned.step(step, rt_max_latency_us=70, rt_verify_duration=1)
    untuned.verify(rt_verify_interval_us=300)
    assert (untuned.folder / "node1/history.csv").read_text().count(UNCHECKED) == 2


def test_a_measurement_before_tuning_sums_up_the_drift_and_leads_to_the_plan(rt):
    outcome = rt.verify(rt_verify_gate=False).outcome
    brief, whole = (outcome_lines(outcome, is_brief) for is_brief in (True, False))
    drift = [line for line in whole if line.startswith(("drift: ", "conflict: ", "pending: "))]
    assert len(drift) > 10 and not set(drift) & set(brief)
    assert [line for line in brief if line.startswith("not tuned yet: ")]
    assert brief[-1] == "next: run quietcore.linux.plan to see what tune would change"
