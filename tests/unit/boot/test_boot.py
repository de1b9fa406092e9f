import shlex
import shutil

import corpus
import pytest
from fake import commands
from fake.machine import CPU, ORDINARY, REALTIME

DROP_IN = "etc/default/grub.d/zz-quietcore-arguments.cfg"
OURS = [
    "isolcpus=managed_irq,domain,5-7",
    "nohz_full=5-7",
    "rcu_nocbs=5-7",
    "irqaffinity=0-4",
    "skew_tick=1",
    "psi=0",
    "mce=ignore_ce",
    "tsc=nowatchdog",
]


def arguments(machine):
    return shlex.split(machine.default_line())[3:]


def existing(machine, line):
    machine["etc/default/grub"] = f"GRUB_CMDLINE_LINUX_DEFAULT={shlex.quote(line)}"
    machine.command("update-grub")


@pytest.mark.parametrize("variable", ["GRUB_CMDLINE_LINUX_DEFAULT", "GRUB_CMDLINE_LINUX"])
def test_a_vendors_drop_in_and_ours_both_count(rt, machine, variable):
    machine["etc/default/grub.d/vendor.cfg"] = f'{variable}="loglevel=4"'
    rt.tune("boot")
    assert {"loglevel=4", *OURS} <= set(arguments(machine))
    assert "isolcpus" not in machine.entries()[f"gnulinux-{ORDINARY}-recovery-1"]


@pytest.mark.parametrize("text", ['GRUB_CMDLINE_LINUX_DEFAULT="quiet"', 'GRUB_CMDLINE_LINUX="isolcpus=1"'])
def test_a_later_drop_in_that_defeats_ours_is_named_and_ours_is_taken_back(rt, machine, text):
    machine["etc/default/grub.d/zzz.cfg"] = text
    ran = rt.step("tune", ["boot"], rt_allow_reboot=True)
    assert "/etc/default/grub.d/zzz.cfg" in ran.error
    assert "reboot" not in ran.result
    assert DROP_IN not in machine
    assert "nohz_full" not in machine.default_line()


def test_a_generator_that_does_nothing_fails(rt, monkeypatch):
    monkeypatch.setattr(commands, "update_grub", lambda *_arguments: "")
    assert "it lacks isolcpus" in rt.step("tune", ["boot"]).error


def test_a_failing_generator_gets_its_old_input_back(rt, machine):
    rt.tune("boot")
    before = machine[DROP_IN]
    machine["etc/default/grub.d/broken.cfg"] = "if"
    assert "generating still fails" in rt.step("tune", ["boot"], rt_isolated_cpus=7).error
    assert machine[DROP_IN] == before


def test_no_boot_loader(rt, machine):
    del machine["boot/grub/grub.cfg"]
    assert "rt_boot_loader: manual" in rt.refusal()
    assert rt.tune("memory").changed


@pytest.mark.parametrize(
    ("before", "extra", "after"),
    [
        ("", "hugepagesz=1G hugepages=3 hugepagesz=2M hugepages=3", None),
        ("", ["console=ttyS2,57600", "console=tty3"], ["console=ttyS2,57600", "console=tty3"]),
        ("console=ttyS2,57600 console=tty3 audit=0", None, []),
        ("", {"mitigations": "off", "audit": 0, "nosoftlockup": None}, ["mitigations=off", "audit=0", "nosoftlockup"]),
        ("", 'memmap=4K$0x1000 x=$(id) y=`id`; dyndbg="module foo +p"', None),
    ],
)
def test_arguments_arrive_as_written_and_in_order(rt, machine, before, extra, after):
    existing(machine, before)
    rt.settle(rt_boot_extra_args=extra)
    assert arguments(machine) == [*before.split(), *OURS, *(shlex.split(extra) if after is None else after)]
    ran = rt.tune()
    assert not ran.changed
    assert "pending" not in ran.text


def test_changing_one_repeated_argument_leaves_the_other(rt, machine):
    for count in (3, 90):
        rt.tune("boot", rt_boot_extra_args=f"hugepagesz=1G hugepages=3 hugepagesz=2M hugepages={count}")
    assert arguments(machine)[-4:] == ["hugepagesz=1G", "hugepages=3", "hugepagesz=2M", "hugepages=90"]


def test_an_unset_variable_adds_no_word(rt, machine):
    machine["etc/default/grub"] = ""
    rt.tune("boot")
    assert arguments(machine) == OURS


def test_there_is_only_ever_one_isolcpus(rt, machine):
    existing(machine, "isolcpus=1 isolcpus=2 quiet")
    rt.tune("boot")
    rt.tune("boot", rt_isolated_cpus="6-7")
    assert [word for word in arguments(machine) if "isolcpus" in word] == ["isolcpus=managed_irq,domain,6-7"]
    rt.tune("boot", rt_isolated_cpus="none")
    assert arguments(machine) == ["isolcpus=1", "isolcpus=2", "quiet", "mce=ignore_ce", "tsc=nowatchdog"]


def test_removing_an_argument_spares_its_look_alikes(rt, machine):
    existing(machine, 'nohz=on nohz_full=6 dyndbg="module nohz +p" console=tty0 console=ttyS0 nohz')
    rt.tune("boot", rt_isolated_cpus="none", rt_boot_remove_args="nohz console=tty0")
    assert arguments(machine)[:-2] == ["nohz_full=6", "dyndbg=module nohz +p", "console=ttyS0"]


@corpus.each("boot/grub/ubuntu-*")
def test_real_grub_settings_keep_their_arguments(rt, machine, path):
    shutil.copytree(path, machine.root / "etc/default", dirs_exist_ok=True, copy_function=shutil.copyfile)
    (machine.root / "etc/default/grub.d").chmod(0o755)
    machine.command("update-grub")
    before = arguments(machine)
    rt.tune("boot")
    assert arguments(machine) == before + OURS


def test_a_run_that_ended_before_generating_is_finished_by_the_next(rt, machine):
    stale = machine["boot/grub/grub.cfg"]
    rt.tune("boot")
    machine["boot/grub/grub.cfg"] = stale
    assert rt.tune("boot").changed
    assert arguments(machine) == ["quiet", *OURS]


def test_a_pending_reboot_is_state_and_needs_consent(rt):
    rt.tune()
    again = rt.tune()
    assert (again.changed, "pending a reboot" in again.text, "reboot" in again.result) == (False, True, False)
    assert rt.step("pending", rt_allow_reboot="true").result["reboot"]
    assert "reboot" not in rt.step("tune", check=True, rt_allow_reboot=True).result
    rt.reboot()
    assert "reboot" not in rt.tune(rt_allow_reboot=True).result


@pytest.mark.parametrize("dropped", [{"rt_boot_extra_args": None}, {"rt_skip": "*boot arguments"}])
def test_a_dropped_argument_is_pending_while_it_is_live(rt, dropped):
    rt.settle(rt_boot_extra_args="audit=0")
    for _run in range(2):
        assert rt.tune(**dropped).state("boot arguments") == "pending"
    rt.reboot()
    assert rt.tune(**dropped).state("boot arguments") == "ok"


def test_arguments_that_are_missing_after_the_reboot_fail_with_no_second_one(rt, monkeypatch):
    rt.tune(rt_allow_reboot=True)
    monkeypatch.setattr(rt, "reboot", lambda: None)
    ran = rt.roll(rt_allow_reboot=True)
    assert "still not live after the reboot" in ran.error
    assert not ran.outcome["rollout"]["due"]


def test_manual_prints_and_checks_but_never_edits_or_reboots(rt, machine):
    before = machine["boot/grub/grub.cfg"]
    ran = rt.tune(rt_boot_loader="manual", rt_allow_reboot=True)
    assert f"Boot the machine with: {' '.join(OURS)}" in ran.text
    assert ("reboot" in ran.result, machine["boot/grub/grub.cfg"], machine.calls("apt-get")) == (False, before, [])
    machine["proc/cmdline"] += " " + " ".join(OURS)
    assert rt.tune(rt_boot_loader="manual").state("boot arguments") == "ok"


def test_an_argument_without_effect_is_said_to_have_none(rt, machine):
    rt.settle()
    del machine[f"{CPU}/nohz_full"]
    assert "nohz_full=5-7 is not in effect" in rt.verify().text
    machine[f"{CPU}/isolated"] = ""
    assert "on the command line but not in effect" in rt.verify().error


def test_the_rt_kernel_stays_the_default_and_new_entries_get_the_arguments(rt, machine):
    rt.tune()
    machine.add_kernel("6.1.0-10-amd64")
    machine.command("update-grub")
    assert machine.default_line().startswith(f"/boot/vmlinuz-{REALTIME} ")
    assert "isolcpus" in machine.entries()["gnulinux-6.1.0-10-amd64-advanced-1"]
    assert not rt.tune().changed


def test_an_installed_rt_kernel_needs_no_package_manager(rt, machine):
    machine.add_kernel("6.1.0-3-realtime")
    rt.tune("kernel")
    assert machine.default_line().startswith("/boot/vmlinuz-6.1.0-3-realtime ")
    assert machine.calls("apt-get") == []


def test_a_default_kernel_that_is_right_by_chance_is_named_as_unpinned(rt, machine):
    rt.settle()
    (machine.root / "etc/default/grub.d/zz-quietcore-kernel.cfg").unlink()
    machine.command("update-grub")
    assert f"grub default kernel: {REALTIME} is not pinned" in rt.step("audit").text


def test_a_version_pins_the_kernel(rt, machine):
    machine.add_kernel(REALTIME)
    rt.tune("kernel", rt_kernel_version="6.1.0-7")
    assert machine.default_line().startswith("/boot/vmlinuz-6.1.0-7-rt-amd64 ")


def test_a_vendors_rt_kernel_is_left_alone(rt, machine):
    machine["proc/sys/kernel/osrelease"], machine["proc/sys/kernel/version"] = "5.15.1-acme", "#1 PREEMPT_RT"
    machine.add_kernel(REALTIME)
    before = machine["boot/grub/grub.cfg"]
    rt.tune("kernel")
    assert (machine["boot/grub/grub.cfg"], machine.calls("apt-get")) == (before, [])


def test_no_known_rt_package(rt, machine):
    machine["etc/os-release"] = "ID=ubuntu"
    assert "rt_kernel_packages" in rt.refusal()


def test_a_dkms_module_that_does_not_build_keeps_the_old_kernel(rt, machine):
    machine["var/lib/dkms/acme/1.0/source"] = machine["var/lib/dkms/zfs/1.0/source"] = ""
    machine.update(dkms_builds=["zfs"])
    for _run in range(2):
        ran = rt.step("tune", rt_allow_reboot=True)
        assert "DKMS could not build acme for" in ran.error
        assert "reboot" not in ran.result
        assert machine.default_line().startswith(f"/boot/vmlinuz-{ORDINARY} ")
    assert "linux-headers-rt-amd64" in machine.state["packages"]
    machine.update(dkms_builds=["zfs", "acme"])
    assert rt.tune(rt_allow_reboot=True).result["reboot"]
