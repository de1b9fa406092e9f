"""The trial boot goes by what has booted and what is stored, whichever entry is chosen or write is cut short."""

import itertools
import json
import shutil
from unittest.mock import Mock

import pytest
from ansible_collections.quietcore.linux.plugins.module_utils._engine.trial.events import TABLE, Event
from ansible_collections.quietcore.linux.plugins.module_utils._engine.trial.state import State, read_state
from ansible_collections.quietcore.linux.plugins.module_utils._machine.fixture import FixtureHost
from ansible_collections.quietcore.linux.plugins.module_utils._machine.host import Host
from fake.loaders import add_environment
from fake.machine import CPU, ORDINARY, REALTIME

IRQ = "proc/irq/61/smp_affinity_list"
PANIC = "proc/sys/kernel/panic"
RECORD = "var/lib/quietcore/boot.trial"
SERVICES = "etc/systemd/system.conf.d"
with_a_menu = pytest.mark.parametrize("loader", ["grub", "bls", "systemd-boot"])


@pytest.fixture(autouse=True)
def with_trials(rt, machine, loader, with_loader):
    if loader in ("raspberry-pi", "extlinux", "u-boot-env"):
        rt.variables.update(rt_kernel_install=False, rt_boot_uboot_boot_count=True, rt_allow_uboot_env=True)
    if loader == "u-boot-env":
        rt.variables["rt_boot_uboot_variable"] = "setargs_mmc"
    elif loader == "extlinux":
        add_environment(machine, bootcmd="run distro_bootcmd", boot_syslinux_conf="extlinux/extlinux.conf")


def state_of(machine):
    return read_state(FixtureHost(str(machine.root)))


def boot_line(rt, monkeypatch, line):
    """Boot a line that the loader would not have chosen."""
    with monkeypatch.context() as patch:
        patch.setattr(rt.machine, "next_line", lambda booting: line)
        rt.reboot()


def ordinary_line(machine):
    """The line of the loader's own entry, which a trial's has before its mark."""
    return machine.next_line().partition(" quietcore.trial=")[0]


@pytest.mark.parametrize("event", Event)
def test_the_table_has_each_state_once_for_each_event(event):
    assert sorted(state.name for states in TABLE[event] for state in states) == sorted(State.__members__)


def test_a_trial_passes_through_each_state(rt, machine, monkeypatch):
    seen = [state_of(machine)]

    def then(action):
        action()
        seen.append(state_of(machine))

    machine["var/lib/dkms/acme/1.0/source"] = ""
    then(lambda: rt.step("tune"))
    then(rt.reboot)
    shutil.rmtree(machine.root / "var/lib/dkms")
    for action in (rt.tune, rt.reboot, rt.reboot):
        then(action)
    rt.tune(rt_allow_reboot=True)
    monkeypatch.setattr(rt, "reboot", lambda: (then(lambda: None), then(machine.boot)))
    then(rt.roll)
    assert (
        " ".join(state.name for state in seen) == "NONE HELD INTERRUPTED STAGED UNWATCHED RETURNED TIMED WATCHED NONE"
    )


@with_a_menu
@pytest.mark.parametrize("has_fallen_back", [False, True])
@pytest.mark.parametrize("kept_by", ["keeper", "tune"])
def test_the_ordinary_entry_is_a_trial_like_ours(rt, machine, monkeypatch, has_fallen_back, kept_by):
    rt.tune()
    line = ordinary_line(machine)
    machine.boot()
    if has_fallen_back:
        rt.reboot()
        rt.wait_for_keeper()
        assert not list(machine.root.glob(f"{SERVICES}/*"))
    boot_line(rt, monkeypatch, line)
    assert (state_of(machine), machine[IRQ]) == (State.UNWATCHED, "0-4")
    rt.wait_for_keeper() if kept_by == "keeper" else rt.tune()
    assert (state_of(machine), rt.step("audit").error) == (State.NONE, "")
    rt.reboot()
    assert (machine[IRQ], rt.step("audit").error) == ("0-4", "")


@with_a_menu
@pytest.mark.parametrize(("added", "is_kept"), [("nomodeset", False), ("vt.handoff=7", True)])
def test_the_ordinary_entry_does_not_keep_itself_after_an_edit_at_the_menu(rt, machine, monkeypatch, added, is_kept):
    """The edit may be all that made it boot. Ubuntu's GRUB adds vt.handoff by itself."""
    rt.tune()
    line = ordinary_line(machine)
    machine.boot()
    boot_line(rt, monkeypatch, f"{line} {added}")
    rt.wait_for_keeper()
    assert (machine[IRQ], "nohz_full" in machine.next_line()) == ("0-4", is_kept)
    assert (f"differs from the new entry's by {added}" in rt.step("audit").text) != is_kept


def test_a_guest_goes_back_to_its_new_cpus_with_the_ordinary_entry(rt, machine, virt, monkeypatch):
    virt.define("vnf1", vcpus=2)
    rt.settle(rt_isolated_cpus="2-3", rt_domains=[{"name": "vnf1", "cpus": "isolated"}])
    rt.tune(rt_isolated_cpus="6-7")
    rt.step("tune_domains", rt_isolated_cpus="6-7")
    new, line = virt.stored("vnf1"), ordinary_line(machine)
    machine.boot()
    rt.reboot()
    rt.wait_for_keeper()
    assert virt.stored("vnf1") != new
    boot_line(rt, monkeypatch, line)
    rt.wait_for_keeper()
    assert virt.stored("vnf1") == new


def test_a_guest_keeps_its_apparmor_rule_in_the_boot_that_still_starts_its_new_definition(rt, machine, virt):
    virt.define("vnf1", vcpus=2)
    machine["etc/apparmor.d/abstractions/libvirt-qemu"] = "/sys/devices/system/node/node[0-9]*/meminfo r,"
    rt.variables["rt_domains"] = [{"name": "vnf1", "cpus": "5-6"}]
    rt.tune()
    rt.step("tune_domains")
    machine.boot()
    for has_the_rule in (True, False):
        rt.reboot()
        assert ("etc/apparmor.d/local/abstractions/libvirt-qemu" in machine) == has_the_rule
        rt.wait_for_keeper()


def test_a_kexec_with_the_line_of_a_kept_trial_is_not_the_next_trial(rt, machine, monkeypatch):
    rt.settle(rt_isolated_cpus="2-3")
    line = machine["proc/cmdline"]
    assert "quietcore.trial" in line
    rt.tune(rt_isolated_cpus="5-7")
    boot_line(rt, monkeypatch, line)
    assert (state_of(machine), machine[IRQ]) == (State.RETURNED, "0-1,4-7")


@pytest.mark.parametrize("their_edit", ["", "root=/dev/nowhere"])
def test_a_return_to_a_known_entry_with_the_wanted_arguments_keeps_no_edit_that_did_not_boot(rt, machine, their_edit):
    rt.settle(rt_isolated_cpus="2-3")
    rt.tune(rt_isolated_cpus="5-7")
    rt.reboot()
    machine["etc/default/grub.d/theirs.cfg"] = f'GRUB_CMDLINE_LINUX="$GRUB_CMDLINE_LINUX {their_edit}"'
    rt.tune(rt_isolated_cpus="2-3")
    assert state_of(machine) is State.STAGED
    machine.boot()
    rt.reboot()
    rt.wait_for_keeper()
    assert (state_of(machine), "nowhere" in machine.next_line()) == (
        State.RETURNED if their_edit else State.NONE,
        False,
    )


def test_a_kernel_update_after_a_fallback_is_tried_with_the_new_tuning(rt, machine):
    rt.tune()
    machine.boot()
    rt.reboot()
    machine.install_kernel("6.1.0-12-rt-amd64")
    rt.after_packages()
    rt.event()
    assert machine[IRQ] == "0-7"
    rt.reboot()
    rt.wait_for_keeper()
    assert (state_of(machine), rt.step("audit").error) == (State.NONE, "")


class PowerCut(BaseException):
    pass


def cut_the_power(patch, writes):
    """Let this many writes and commands through, and end the process at the next."""
    counter = itertools.count()

    def counted(real):
        def call(*arguments, **options):
            if next(counter) >= writes:
                raise PowerCut
            return real(*arguments, **options)

        return call

    for name in ("replace", "remove", "run", "set_value"):
        patch.setattr(Host, name, counted(getattr(Host, name)))


@pytest.mark.parametrize("loader", ["grub", "bls", "systemd-boot", "raspberry-pi", "extlinux", "u-boot-env"])
def test_a_power_cut_at_any_write_of_the_keeper_leaves_arguments_and_tuning_that_match(
    rt, machine, monkeypatch, tmp_path
):
    rt.tune()
    rt.reboot()
    # The keeper's last look only reads, so the shutdown goes straight to keeping the trial.
    machine["run/quietcore/trial-in-order"] = ""
    shutil.copytree(machine.root, tmp_path / "on trial", symlinks=True)
    outcomes, disks = set(), []
    for writes in itertools.count():
        with monkeypatch.context() as patch:
            cut_the_power(patch, writes)
            try:
                rt.shut_down()
                break
            except PowerCut:
                pass
        if (disk := machine.snapshot()) in disks:
            continue
        disks.append(disk)
        machine.update(system="running")
        rt.reboot()
        rt.wait_for_keeper()
        outcome = (machine[f"{CPU}/isolated"], machine[IRQ], state_of(machine))
        assert outcome in (("5-7", "0-4", State.NONE), ("", "0-7", State.RETURNED)), writes
        outcomes.add(outcome)
        if outcome[0]:
            rt.reboot()
            assert (machine[f"{CPU}/isolated"], machine[IRQ]) == outcome[:2], writes
        shutil.rmtree(machine.root)
        shutil.copytree(tmp_path / "on trial", machine.root, symlinks=True)
    assert (len(outcomes), state_of(machine)) == (2, State.NONE)


def test_a_repair_that_is_cut_short_and_leaves_the_old_entry_as_the_default_fails_the_audit(rt, machine, monkeypatch):
    rt.tune()
    rt.reboot()
    machine["etc/default/grub.d/zz-quietcore-arguments.cfg"] += "\n# edited"
    with monkeypatch.context() as patch, pytest.raises(PowerCut):
        patch.setitem(TABLE, Event.WRITTEN, {tuple(State): (Mock(side_effect=PowerCut),)})
        rt.tune()
    assert (state_of(machine), "nohz_full" in machine.next_line()) == (State.HELD, False)
    assert "trial boot" in rt.step("audit").error
    rt.tune()
    assert (rt.step("audit").error, "nohz_full" in machine.next_line()) == ("", True)


@pytest.mark.parametrize(
    ("source", "after"),
    [
        ("nobody", "0"),
        ("sysctl.d", "10"),
        ("sysctl.d, since", "10"),
        ("rt_sysctl", "10"),
        ("a script", "10"),
        ("the kernel's line", "3"),
        ("the kernel's configuration", "-1"),
    ],
)
def test_keeping_a_trial_gives_kernel_panic_the_hosts_own_value(rt, machine, source, after):
    machine[PANIC] = 10 if source in ("sysctl.d", "a script") else 0
    if source.startswith("sysctl.d"):
        machine["etc/sysctl.d/50-own.conf"] = "kernel.panic = 10"
    rt.variables["rt_sysctl"] = {"kernel.panic": 10} if source == "rt_sysctl" else {}
    rt.tune(rt_boot_extra_args="panic=3" if source == "the kernel's line" else [])
    if source == "the kernel's configuration":
        machine[f"boot/config-{REALTIME}"] += "\nCONFIG_PANIC_TIMEOUT=-1"
    rt.reboot()
    machine[PANIC] = 10
    rt.wait_for_keeper()
    assert (state_of(machine), machine[PANIC]) == (State.NONE, after)


def refuse_the_trial(rt, machine):
    rt.tune()
    rt.reboot()
    machine[f"{CPU}/isolated"] = ""
    rt.wait_for_keeper()


@with_a_menu
def test_removing_the_known_kernel_leaves_the_old_arguments_with_the_kernel_that_runs(rt, machine):
    refuse_the_trial(rt, machine)
    rt.remove_kernel(ORDINARY)
    for _boot in range(2):
        rt.reboot()
        assert (machine["proc/sys/kernel/osrelease"], machine[f"{CPU}/isolated"], machine[IRQ]) == (REALTIME, "", "0-7")
    rt.tune(rt_allow_reboot=True)
    assert (rt.roll().error, rt.step("audit").error) == ("", "")


@with_a_menu
def test_a_removal_that_no_hook_saw_fails_the_audit_and_is_mended_by_tune(rt, machine):
    refuse_the_trial(rt, machine)
    for hook in [*machine.root.glob("etc/kernel/*.d/*quietcore*")]:
        hook.unlink()
    rt.remove_kernel(ORDINARY)
    assert ORDINARY in machine.next_line()
    assert "names a kernel that was removed" in rt.step("audit").text
    rt.tune()
    assert REALTIME in machine.next_line()


@with_a_menu
@pytest.mark.parametrize(("removed", "left"), [(ORDINARY, REALTIME), (REALTIME, ORDINARY)])
def test_neither_entry_of_a_staged_trial_names_a_removed_kernel(rt, machine, removed, left):
    rt.tune()
    rt.remove_kernel(removed)
    for is_the_trial in (left == REALTIME, False):
        machine.boot()
        assert (machine["proc/sys/kernel/osrelease"], "nohz_full" in machine["proc/cmdline"]) == (left, is_the_trial)


def test_an_unmounted_boot_partition_is_no_removed_kernel(rt, machine):
    refuse_the_trial(rt, machine)
    known = json.loads(machine[RECORD])["known"]
    (machine.root / "boot").rename(machine.root / "away")
    (machine.root / "boot").mkdir()
    rt.wait_for_keeper()
    assert (json.loads(machine[RECORD])["known"], list((machine.root / "boot").iterdir())) == (known, [])
