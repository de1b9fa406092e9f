"""The energy bias, the uncore, a fixed speed, and the housekeeping CPUs' idle limit."""

from functools import partial

import pytest
from fake import exported
from fake.below_kernel import add_idle_state
from fake.captures import contents
from fake.machine import CPU
from fake.speeds import FLOOR, UNCORE, SpeedKernel, bias

IDLE = "rt_power_housekeeping_idle_latency_us"
EVERY_KNOB = {"rt_power_uncore": "max", "rt_power_frequency_mhz": 2000, IDLE: 20}
UNREAD = ["ok", "ok", "unknown", "unknown", "unknown"]


@pytest.fixture
def kernel_with(rt, machine, monkeypatch):
    rt.variables["rt_isolated_cpus"] = "4-7"
    return partial(SpeedKernel, machine, monkeypatch)


@pytest.fixture
def kernel(kernel_with):
    return kernel_with()


def uncore(machine, folder):
    return tuple(int(machine[f"{UNCORE}/{folder}/{end}_freq_khz"]) // 1000 for end in ("min", "max"))


def idle_limits(machine):
    return " ".join(machine[f"{CPU}/cpu{cpu}/power/pm_qos_resume_latency_us"] for cpu in range(8))


def audited_states(rt):
    rows = rt.report("audit")["settings"]
    return [row["state"] for row in rows if row["variable"] in EVERY_KNOB or row["target"].endswith("_bias")]


def test_every_knob_is_set_again_at_boot_and_reverted(rt, machine, kernel):
    before = machine.snapshot("etc", "var", "usr")
    rt.tune("power", **EVERY_KNOB)
    for _boot in range(2):
        assert ({machine[bias(cpu)] for cpu in range(8)}, machine[FLOOR]) == ({"0"}, "100")
        assert (uncore(machine, "package_01_die_00"), kernel.limits(4)) == ((2400, 2400), (2000, 2000))
        assert (kernel.limits(3)[1], idle_limits(machine)) == (3500, "20 20 20 20 n/a n/a n/a n/a")
        assert not rt.step("audit", ["power"], **EVERY_KNOB).error
        machine.boot()
        kernel.boot()
        rt.boot_run()
    rt.revert()
    kernel.update_policies()
    after = machine.snapshot("etc", "var", "usr")
    assert {path for path in before if before[path] != after[path]} == {"proc/sys/kernel/random/boot_id"}


def test_only_a_change_interrupts_an_isolated_cpu(rt, kernel):
    rt.step("audit", ["power"], **EVERY_KNOB)
    rt.step("tune", ["power"], check=True, **EVERY_KNOB)
    assert kernel.interrupted == {0, 1, 2, 3}
    rt.settle(**EVERY_KNOB)
    kernel.interrupted.clear()
    assert not rt.tune().changed
    audit = rt.step("audit")
    rt.event()
    rt.verify()
    assert (audit.error, kernel.interrupted) == ("", {0, 1, 2, 3})
    assert "energy_perf_bias: cpu4, cpu5, cpu6, cpu7: right when it was set" in audit.text
    assert "min_freq_khz: package_01_die_00: right when it was set" in audit.text
    assert (audit.text.count("\nunknown: "), "next:" in audit.text, audited_states(rt)) == (3, False, UNREAD)


def test_a_register_that_was_never_read_is_no_pass(rt, machine, kernel):
    rt.tune("power")
    del machine["run/quietcore/read-registers"]
    assert "not read in this boot" in rt.step("audit", ["power"]).text
    rt.tune("power")
    assert not rt.step("audit", ["power"]).error


def test_drift_on_housekeeping_has_every_cpu_set_again(rt, machine, kernel):
    rt.tune("power")
    for cpu in range(8):
        machine[bias(cpu)] = 8
    assert "energy_perf_bias" in rt.step("audit", ["power"]).error
    rt.tune("power")
    assert machine[bias(7)] == "0"


@pytest.mark.parametrize(
    ("variables", "wanted"),
    [
        ({"rt_power_energy_bias": " Balance_Performance"}, ("4", "22")),
        ({"rt_power_energy_bias": 7}, ("7", "22")),
        ({"rt_power_energy_bias": "keep"}, ("6", "22")),
        ({"rt_power_governor": "schedutil"}, ("0", "22")),
        ({"rt_sysfs": {f"/{bias(5)}": 4}}, ("4", "100")),
        ({"rt_sysfs": {f"/{FLOOR}": 50}}, ("0", "50")),
        ({"rt_sysfs": {f"/{CPU}/intel_pstate/max_perf_pct": 80}}, ("0", "22")),
    ],
)
def test_the_default_bias_gives_way(rt, machine, kernel, variables, wanted):
    rt.tune("power")
    assert [rt.tune("power", **variables).changed for _run in range(2)] == [True, False]
    assert (machine[bias(6)], machine[FLOOR]) == wanted
    assert not rt.step("audit", ["power"], **variables).error


def test_each_uncore_domain_gets_its_own_top_speed(rt, machine, kernel_with):
    kernel_with(domains=True)
    rt.tune("power")
    assert uncore(machine, "uncore00") == (800, 2400)
    rt.tune("power", rt_profile="aggressive")
    assert [uncore(machine, one) for one in ("uncore00", "uncore01")] == [(2400, 2400), (2000, 2000)]


def test_a_locked_uncore_fails_only_who_asks_for_it(rt, kernel_with):
    kernel_with(domains=True).is_locked = True
    assert "conflict" not in rt.tune("power", rt_profile="aggressive").text
    assert "the firmware has locked" in rt.step("audit", ["power"], rt_power_uncore="max").text


def test_a_late_driver_gets_its_settings(rt, machine, kernel):
    rt.tune("power", **EVERY_KNOB)
    machine.boot()
    for folder in (UNCORE, *(f"{CPU}/cpu{cpu}/cpufreq" for cpu in range(8))):
        del machine[folder]
    rt.boot_run()
    kernel.boot()
    rt.event()
    assert (uncore(machine, "package_01_die_00"), kernel.limits(7)) == ((2400, 2400), (2000, 2000))


@pytest.mark.parametrize(
    "variables", [{"rt_power_uncore": "max"}, {"rt_power_frequency_mhz": 2000}, {"rt_power_energy_bias": "normal"}]
)
def test_a_missing_knob_that_is_asked_for_is_a_conflict(rt, variables):
    assert "conflict" not in rt.tune("power", rt_profile="aggressive").text
    assert "conflict" in rt.tune("power", **variables).text
    assert rt.step("audit", ["power"], **variables).error


def test_the_default_bias_is_not_passed_over_once_it_is_named(rt, machine, kernel):
    del machine[f"{CPU}/intel_pstate"]
    assert "conflict" not in rt.tune("power", rt_power_energy_bias="performance").text
    for cpu in range(8):
        del machine[bias(cpu)]
    assert "conflict" in rt.tune("power", rt_power_energy_bias="performance").text


def test_a_speed_goes_down_and_up_and_away(rt, kernel):
    for mhz in (3000, 1000, 3500, 1500):
        rt.tune("power", rt_power_frequency_mhz=mhz)
        assert kernel.limits(5) == (mhz, mhz)
    assert rt.tune("power").state("scaling_*") == "ok"
    assert kernel.requests[5] == {"min": 800_000, "max": 3_500_000}


def test_a_speed_that_the_kernel_clamps_is_a_conflict(rt, kernel, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda _seconds: None)
    kernel.ceiling = 2_100_000
    assert "the kernel kept 2100000" in rt.tune("power", rt_power_frequency_mhz=3000).text


def test_a_shared_policy_with_a_table(rt, kernel_with):
    kernel = kernel_with(policies=[[0, 1], [2, 3, 4, 5, 6, 7]], steps=(800_000, 1_497_600, 3_500_000))
    assert "Choose from 800, 1497, 3500 MHz" in rt.refusal(rt_power_frequency_mhz=1500)
    assert "housekeeping CPU 2-3 shares a clock" in rt.tune("power", rt_power_frequency_mhz=1497).text
    assert [one["max"] for one in kernel.requests] == [2**31 - 1, 1_497_600]


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"rt_power_frequency_mhz": 3501}, "Choose from 800 to 3500 MHz"),
        ({"rt_power_frequency_mhz": 799}, "Choose from 800 to 3500 MHz"),
        ({"rt_power_frequency_mhz": 0}, "rt_power_frequency_mhz"),
        ({"rt_power_frequency_mhz": "2GHz"}, "type int"),
        ({"rt_power_energy_bias": 16}, "0 to 15"),
        ({"rt_power_uncore": "min"}, "Choose from max, keep"),
        ({IDLE: -2}, IDLE),
        ({IDLE: 5, "rt_power_idle_latency_us": 2, "rt_isolated_cpus": "none"}, "limits the same CPUs"),
        ({"rt_power_uncore": "max", "rt_sysfs": {f"/{UNCORE}/*/min_freq_khz": 900000}}, "Drop one"),
        ({"rt_power_energy_bias": "power", "rt_sysfs": {f"/{bias('*')}": 4}}, "Drop one"),
        ({"rt_power_frequency_mhz": 900, "rt_sysfs": {f"/{CPU}/cpu5/cpufreq/scaling_max_freq": 1}}, "Drop one"),
    ],
)
def test_bad_input_is_refused(rt, kernel, variables, message):
    assert message in rt.refusal(**variables)


def test_a_cpu_that_changes_sides_keeps_its_original_idle_limit(rt, machine):
    for isolated, limits in (("6-7", "20 " * 6 + "2 2"), ("4-6", "20 20 20 20 2 2 2 20")):
        rt.tune("power", rt_isolated_cpus=isolated, rt_power_idle_latency_us=2, **{IDLE: 20})
        assert idle_limits(machine) == limits
    rt.revert()
    assert idle_limits(machine) == "0 0 0 0 0 0 0 0"


def test_a_cpu_that_the_kernel_still_isolates_keeps_its_idle_limit(rt, machine):
    rt.settle(rt_power_idle_latency_us=2, **{IDLE: 20})
    rt.tune(rt_isolated_cpus="6-7")
    assert idle_limits(machine) == "20 20 20 20 20 2 2 2"
    rt.reboot()
    assert idle_limits(machine) == "20 20 20 20 20 20 2 2"


def test_a_capture_is_planned_and_audited_without_its_registers(rt, kernel):
    rt.settle(**EVERY_KNOB)
    capture = rt.capture()
    assert not any(text for path, text in contents(capture).items() if path.endswith(("_bias", "/min_freq_khz")))
    assert "800 to 3500 MHz" in rt.step("plan", rt_sysroot=capture, rt_power_frequency_mhz=4000).error
    rt.step("audit", rt_sysroot=capture)
    assert audited_states(rt) == UNREAD


@pytest.mark.parametrize(("domains", "folder"), [(False, "package_01_die_00"), (True, "uncore00")])
def test_the_exported_script_sets_every_knob(rt, machine, kernel_with, tmp_path, domains, folder):
    kernel_with(domains=domains)
    rt.variables.update(EVERY_KNOB)
    done = exported.run_script(machine, exported.export(rt, tmp_path / "export"))
    assert (done.stderr, machine[bias(7)], uncore(machine, folder)) == ("", "0", (2400, 2400))
    assert uncore(machine, "package_00_die_00")[0] == (800 if domains else 2400)
    rt.step("audit", rt_sysroot=rt.capture())
    assert audited_states(rt) == UNREAD


def test_assess_names_the_idle_limit_until_it_is_set(rt, machine):
    add_idle_state(machine, 2, "C6", 170)
    for limit, is_named in ((None, True), (170, True), (169, False)):
        rt.tune("power", **{IDLE: limit})
        rt.step("assess")
        assert (IDLE in str(rt.report("assessment"))) == is_named


def test_a_script_that_sets_these_knobs_is_named(rt, machine, kernel):
    paths = (bias(1), f"{CPU}/cpufreq/policy4/scaling_max_freq", f"{UNCORE}/package_00_die_00/min_freq_khz")
    machine["etc/rc.local"] = "\n".join(f"echo 1 > /{path}" for path in paths)
    (machine.root / "etc/rc.local").chmod(0o755)
    said = rt.step("plan", **EVERY_KNOB).text
    assert all(f"/etc/rc.local:{line} also sets" in said for line in (1, 2, 3))
