"""What a report says of the conditions of a measurement, and of the runs before it."""

import csv

import pytest
from ansible_collections.quietcore.linux.plugins.plugin_utils._report.latency import duration_in_words

pytestmark = pytest.mark.parametrize("machine", [{"realtime": True}], indirect=True)


@pytest.fixture
def measure(rt, machine):
    def one(worst, **variables):
        machine.update(cyclictest={"maxima": {"6": worst}})
        return rt.verify(**variables)

    return one


def rows(rt):
    with open(rt.folder / "node1/history.csv", newline="") as file:
        return list(csv.DictReader(file))


def test_a_result_carries_its_conditions_its_machine_and_its_tuning(rt, machine, measure):
    for name, value in {"sys_vendor": "Example", "product_name": "R1", "bios_version": "2.1"}.items():
        machine[f"sys/class/dmi/id/{name}"] = value
    rt.settle(rt_skip=["vm.stat_interval"])
    assert "[1 s, no load, 15,075 samples, 1 over the limit]" in measure(90).text
    report = rt.report("latency")
    assert [report["machine"][key] for key in ("board", "firmware", "distribution")] == ["Example R1", "2.1", "debian"]
    assert (report["profile"], report["runs"][0]["version"]) == ("standard", "2.40")
    assert report["collection"].count(".") == 2 and report["time"] >= report["began"]
    settings = report["settings"]
    assert settings["skipped"] == ["vm.stat_interval"]
    assert "kernel.watchdog" in settings["applied"] and "kernel.numa_balancing" in settings["unsupported"]
    shown = {share for share, found in report["runs"][0]["threads"][0]["percentiles"].items() if found}
    assert shown == {"50", "99", "99.9"}
    assert [duration_in_words(one) for one in (119, 3600, 43200, 259199)] == ["119 s", "60 min", "12 h", "2.9 days"]


def test_previous_is_the_last_run_that_passed_on_the_same_cpus(rt, measure):
    rt.settle(rt_verify_baseline="previous")
    assert "no baseline yet" in measure(9, rt_verify_label="=1+1").text
    assert not measure(11).error
    assert "over the 11 us of the run of" in measure(14).error
    assert "over the 11 us" in measure(15).error
    assert not measure(60, rt_verify_cpus=6).error
    kept = rows(rt)
    assert [(row["max_us"], row["passed"]) for row in kept[1:3]] == [("11", "true"), ("14", "false")]
    assert (len(kept), kept[0]["label"], kept[-1]["cpus"]) == (5, "'=1+1", "6")
    (rt.folder / "node1/history.csv").unlink()
    measure(9)
    assert rows(rt)[:5] == kept


def test_the_free_cpus_are_measured_beside_a_workload(rt, machine, measure):
    rt.settle(rt_workload_services=[{"name": "loop", "cpus": 7, "priority": 80}])
    machine.add_thread(6_000_000, "loop", 7, priority=80, kernel=False)
    ran = measure(9, rt_verify_gate=False)
    assert (ran.error, rt.report("latency")["runs"][0]["cpus"]) == ("", [5, 6])
    assert "CPU 7 is not measured" in ran.text


def test_a_run_takes_what_it_knows_better_out_of_the_other_playbooks_metrics(rt, machine):
    def published():
        paths = sorted((machine.root / "var/lib/node").iterdir())
        lines = [line for path in paths for line in path.read_text().splitlines()]
        return [line for line in lines if line.startswith(("quietcore_passed", "quietcore_reboot"))]

    rt.variables["rt_prometheus_dir"] = "/var/lib/node"
    rt.play("tune", "tune")
    rt.play("audit", "audit")
    assert published() == [
        'quietcore_passed{playbook="audit"} 0',
        'quietcore_reboot_pending{playbook="audit"} 1',
        'quietcore_passed{playbook="tune"} 1',
    ]
    rt.reboot()
    rt.play("tune", "tune")
    assert published() == ['quietcore_passed{playbook="tune"} 1', 'quietcore_reboot_pending{playbook="tune"} 0']
    machine["etc/sysctl.d/zz.conf"] = "kernel.watchdog = 1"
    rt.play("audit", "audit")
    assert 'state="conflict"} 1' in machine["var/lib/node/quietcore_audit.prom"]
