import errno
import random

import pytest
from ansible_collections.quietcore.linux.plugins.module_utils._settings.knobs.sysctl import Sysctl
from fake.machine import CPU, ORDINARY

VOLATILE = "proc/sys/kernel/random"
CHOICES = {
    "rt_isolated_cpus": ["5-7", "2,3", "auto", "none"],
    "rt_profile": ["standard", "aggressive"],
    "rt_boot_extra_args": [None, "audit=0 x=$y"],
    "rt_irq_balance": ["ban", "off"],
    "rt_irq_pins": [[], [{"device": "lan7", "cpus": 1}]],
    "rt_memory_swap": [True, False],
    "rt_memory_stat_interval": [5, 10],
    "rt_power_turbo": [True, False],
    "rt_sysctl": [{}, {"kernel.hung_task_timeout_secs": 9}],
}


def test_audit_is_one_read_only_request_with_three_values_a_setting(rt, machine):
    rt.settle()
    before, ran = machine.snapshot(), rt.step("audit")
    assert (ran.error, ran.requests, machine.snapshot()) == ("", ["survey"], before)
    rows = {row["target"]: (row["wanted"], row["stored"], row["running"]) for row in rt.report("audit")["settings"]}
    assert rows["vm.stat_interval"] == ("10", "10", "10")
    assert rows["ksoftirqd"] == ("fifo 2",) * 3


def test_audit_of_an_untuned_host_fails_and_writes_nothing(rt, machine):
    del machine["boot/grub/grub.cfg"]
    before = machine.snapshot()
    assert "not as planned" in rt.step("audit").error
    assert (machine.snapshot(), "run/quietcore.lock" in machine, rt.report("audit")["passed"]) == (before, False, False)


@pytest.mark.parametrize(
    ("path", "value", "named"),
    [
        ("proc/irq/61/smp_affinity_list", "6", "IRQ 61"),
        ("proc/sys/kernel/watchdog", "1", "kernel.watchdog: is 1, should be 0"),
        ("proc/swaps", "Filename\n/swap2 file 1 0 -2", "swap: is /swap2"),
        ("etc/default/grub.d/zz-quietcore-arguments.cfg", "", "zz-quietcore-arguments.cfg is missing or edited"),
        ("etc/quietcore/power.json", None, "scaling_governor: is not stored"),
    ],
)
def test_audit_names_drift_and_tune_mends_it(rt, machine, path, value, named):
    rt.settle()
    if value is None:
        del machine[path]
    else:
        machine[path] = value
    ran = rt.step("audit")
    assert ran.error
    assert named in ran.text
    assert rt.tune().changed
    assert not rt.step("audit").error


@pytest.mark.parametrize("path", ["usr/local", "usr/local/lib/quietcore/engine.pyz", "etc/quietcore"])
def test_what_root_runs_must_not_be_open_to_other_users(rt, machine, path):
    rt.settle()
    (machine.root / path).chmod(0o757)
    before = machine.snapshot()
    assert f"another user can change /{path}," in rt.step("audit").text
    assert "chmod go-w" in rt.step("tune", rt_memory_stat_interval=5).error
    assert machine.snapshot() == before
    (machine.root / path).chmod(0o755)
    assert not rt.step("audit").error


def test_audit_finds_a_later_boot_argument(rt, machine):
    rt.settle()
    machine["etc/default/grub.d/zzz.cfg"] = 'GRUB_CMDLINE_LINUX_DEFAULT="$GRUB_CMDLINE_LINUX_DEFAULT skew_tick=0"'
    machine.command("update-grub")
    text = rt.step("audit").text
    assert "skew_tick=0" in text
    assert "zzz.cfg" in text


def test_revert_needs_consent(rt):
    rt.tune()
    assert "rt_revert_confirm=true" in rt.step("revert").error
    assert "kernel.watchdog" in rt.step("revert", check=True).text


@pytest.mark.parametrize("seed", range(6))
def test_revert_after_any_tunes_gives_back_the_same_machine(rt, machine, seed):
    chance, before, units = random.Random(seed), machine.snapshot(VOLATILE), machine.state["units"]
    for _tune in range(3):
        rt.tune(**{name: chance.choice(values) for name, values in CHOICES.items()})
        if chance.random() < 0.5:
            rt.reboot()
    assert "kept" not in rt.revert().text
    assert machine.snapshot(VOLATILE) == before
    assert {name: machine.state["units"][name] for name in units} == units
    assert list(machine.state["packages"]) == [f"linux-image-{ORDINARY}"]
    assert not rt.step("revert").changed


def test_a_knob_that_the_kernel_holds_on_to_is_reported_until_the_reboot(rt, machine):
    rt.settle()
    rt.refused["/proc/sys/kernel/watchdog"] = errno.EBUSY
    ran = rt.step("revert", rt_revert_confirm=True, rt_allow_reboot=True)
    assert "before the next boot" in next(line for line in ran.text.splitlines() if "kept: kernel.watchdog" in line)
    assert "kept" not in rt.roll().text
    assert machine["proc/sys/kernel/watchdog"] == "1"


def test_the_rt_kernel_stays_until_the_old_one_runs(rt, machine):
    rt.settle()
    for _run in range(2):
        assert "pending a reboot" in rt.step("revert", rt_revert_confirm=True).text
    assert machine.default_line().startswith(f"/boot/vmlinuz-{ORDINARY} ")
    assert "linux-image-rt-amd64" in machine.state["packages"]


def test_a_value_that_someone_else_changed_is_kept_and_reported(rt, machine):
    rt.tune()
    machine["proc/sys/vm/stat_interval"], machine[f"{CPU}/cpu1/cpufreq/scaling_governor"] = 77, "ondemand"
    machine["etc/fstab"] += "\n/dev/sdb /data xfs defaults 0 0"
    assert "kept: vm.stat_interval: someone else has since changed it to 77" in rt.revert().text
    assert [machine[f"{CPU}/cpu{cpu}/cpufreq/scaling_governor"] for cpu in (0, 1)] == ["powersave", "ondemand"]
    assert machine["proc/sys/vm/stat_interval"] == "77"
    assert "\n/swap2 none" in machine["etc/fstab"]
    assert machine["etc/fstab"].endswith("xfs defaults 0 0")


def test_an_irq_that_never_moved_is_not_reported_as_kept(rt, machine):
    rt.settle()
    # irqaffinity= places even those that no write can move.
    machine["proc/irq/0/smp_affinity_list"] = "0-4"
    assert "kept" not in rt.revert().text


def test_revert_takes_our_own_folders_away_without_a_reboot(rt, machine):
    rt.tune("irq", rt_irq_pins=[{"device": "lan7", "cpus": 1}])
    folders = ["run/quietcore", "var/lib/quietcore", "etc/quietcore"]
    assert [folder for folder in folders if folder in machine] == folders
    assert not rt.step("revert", rt_revert_confirm=True).error
    assert [folder for folder in folders if folder in machine] == []


def test_a_rival_that_undoes_a_write_at_once_fails_the_run(rt, machine, monkeypatch):
    def apply_and_be_undone(kind, apply=Sysctl.apply):
        apply(kind)
        machine["proc/sys/vm/stat_interval"] = 1

    monkeypatch.setattr(Sysctl, "apply", apply_and_be_undone)
    assert "vm.stat_interval reads 1 after being set to 10" in rt.step("tune", ["memory"]).error


def test_dropping_one_variable_reverts_that_one_setting(rt, machine):
    rt.settle()
    before = machine.snapshot()
    rt.tune(rt_memory_overcommit="never")
    assert rt.tune().outcome["changed"] == ["vm.overcommit_memory", "/etc/sysctl.d/99-quietcore-memory.conf"]
    assert machine.snapshot("var/lib/quietcore") == {
        path: data for path, data in before.items() if "var/lib/quietcore" not in path
    }


def test_revert_gives_a_domain_back_but_keeps_anothers_change(rt, virt):
    for name in ("a", "b"):
        virt.define(name, running=name == "a")
    original = virt.stored("a")
    rt.settle(
        rt_domains=[{"name": "a", "cpus": "4-5", "kvmclock": False}, {"name": "b", "cpus": "3,6"}],
        rt_allow_guest_restart=True,
    )
    virt.connection.defineXML(virt.stored("b").replace("cpuset='6'", "cpuset='7'"))
    assert "kept: domain b" in rt.revert().text
    virt["a"].shutdown()
    assert virt.stored("a") == original
    assert ("cpuset='7'" in virt.stored("b"), "locked" in virt.stored("b")) == (True, False)


@pytest.fixture
def tuned(machine):
    machine.add_unit("tuned.service")
    machine["usr/lib/tuned/realtime/tuned.conf"] = "[scheduler]\nisolated_cores=${isolated_cores}"
    machine["usr/lib/tuned/virtual-guest/tuned.conf"] = "# not isolcpus\n[sysctl]"
    machine["etc/tuned/mine/tuned.conf"] = "[main]\ninclude=virtual-guest, realtime"
    machine["etc/tuned/active_profile"] = "mine"


def test_an_isolating_tuned_profile_is_refused_or_replaced_and_given_back(rt, machine, tuned):
    assert "rt_tuned=replace" in rt.refusal("irq")
    assert "TuneD: is mine" in rt.step("audit").text
    rt.tune(rt_tuned="replace")
    rt.tune()
    assert machine["etc/tuned/active_profile"] == ""
    rt.revert()
    assert machine["etc/tuned/active_profile"] == "mine"


def test_other_tuned_profiles_coexist(rt, machine, tuned):
    machine["etc/tuned/active_profile"] = "virtual-guest"
    rt.tune()
    assert machine.calls("tuned-adm") == []
