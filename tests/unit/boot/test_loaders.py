"""Every boot loader, and the mistakes that would leave a machine unbootable."""

import json
import os
import random
import re
import shlex
import subprocess

import corpus
import pytest
from ansible_collections.quietcore.linux.plugins.module_utils._machine.host import Host
from fake.loaders import ENTRIES, LINE, LOADERS, TREE
from fake.machine import REALTIME

VOLATILE = ("proc", "sys")
ISOLATION = "isolcpus=managed_irq,domain,5-7"
EXTLINUX, CMDLINE = "boot/extlinux/extlinux.conf", "boot/firmware/cmdline.txt"
every_loader = pytest.mark.parametrize("loader", LOADERS)
pytestmark = pytest.mark.parametrize("machine", [{"realtime": True}], indirect=True)


def use(rt, loader, line=None):
    rt.machine.use_loader(loader, line)
    rt.variables["rt_boot_trial"] = False
    if loader == "u-boot-env":
        rt.variables.update(rt_boot_uboot_variable="setargs_mmc", rt_allow_uboot_env=True)


def words(machine):
    return shlex.split(machine.next_line())[1:]


def install_a_kernel_before_dropping_an_argument(rt):
    rt.tune("kernel", "boot", rt_boot_extra_args=["one=1"])
    rt.machine.install_kernel("6.1.0-10-amd64")
    rt.tune("kernel", "boot")


def set_environment(machine, **variables):
    machine["dev/u-boot-env"] = json.dumps({**json.loads(machine["dev/u-boot-env"]), **variables})


@every_loader
def test_plan_tune_audit_and_revert(rt, machine, loader):
    use(rt, loader)
    before, line = machine.snapshot(*VOLATILE), words(machine)
    planned = rt.step("plan", ["boot"])
    assert f"boot loader {loader.replace('kernelopts', 'bls')};" in planned.text
    assert ISOLATION in planned.result["diff"][-1]["after"]
    assert machine.snapshot(*VOLATILE) == before
    assert rt.step("audit", ["boot"]).error
    assert rt.tune("kernel", "boot").state("boot arguments") == "pending"
    assert ISOLATION in words(machine)
    assert [word for word in words(machine) if word in line] == line
    rt.reboot()
    assert (machine["proc/sys/kernel/osrelease"], rt.step("audit", ["kernel", "boot"]).error) == (REALTIME, "")
    rt.revert()
    assert machine.snapshot(*VOLATILE) == before


@every_loader
@pytest.mark.parametrize("seed", range(6))
def test_apply_twice_changes_once_and_revert_gives_the_same_bytes(rt, machine, loader, seed):
    dice = random.Random(seed)
    others = ["quiet", "isolcpus=1", "skew_tick=1", "audit=0", "rcu-nocbs=3", "hugepages=3", "nohz=on", "rootwait"]
    spaces = [" "] if loader == "u-boot-env" else [" ", "  ", " \t"]
    chosen = dice.sample([*LINE.split(), *dice.sample(others, 3)], 7)
    use(rt, loader, "".join(word + dice.choice(spaces) for word in chosen) + dice.choice(["", "-- single"]))
    rt.variables["rt_boot_uboot_max_words"] = 99
    for path in [EXTLINUX] * (loader == "extlinux") + [CMDLINE] * (loader == "raspberry-pi"):
        (machine.root / path).write_bytes(machine[path].replace("\n", "\r\n").encode() + dice.choice([b"", b"\r\n"]))
    before = machine.snapshot(*VOLATILE)
    for _round in range(2):
        variables = {
            "rt_isolated_cpus": dice.choice(["7", "2-3,6", "none"]),
            "rt_boot_extra_args": dice.sample(["audit=1", "hugepages=3", "console=tty3", "nosoftlockup"], 2),
            "rt_boot_remove_args": dice.sample(["quiet", "nohz", "audit=0"], 1),
        }
        rt.tune("boot", **variables)
        tuned = machine.snapshot()
        assert not rt.tune("boot", **variables).changed
        assert machine.snapshot() == tuned
    rt.step("revert", rt_revert_confirm=True)
    assert machine.snapshot(*VOLATILE) == before


@pytest.mark.parametrize("loader", ["grub", "bls", "kernelopts", "systemd-boot", "u-boot-menu"])
def test_a_later_kernel_gets_the_arguments_but_not_the_default_and_revert_takes_them_off(rt, machine, loader):
    use(rt, loader)
    line = words(machine)
    rt.tune("kernel", "boot")
    machine.install_kernel("6.1.0-10-amd64")
    assert REALTIME in machine.next_line()
    machine.install_kernel("6.1.0-10-rt-amd64")
    assert REALTIME in machine.next_line()
    rt.tune("kernel")
    assert "6.1.0-10-rt-amd64" in machine.next_line()
    assert words(machine).count(ISOLATION) == 1
    rt.revert()
    assert words(machine) == line
    assert not [path for path, text in machine.snapshot(*VOLATILE).items() if text and b"isolcpus" in text]


@pytest.mark.parametrize("loader", ["bls", "kernelopts", "systemd-boot"])
@pytest.mark.parametrize("extras", [(["one=1"], []), ([], ["two=2"]), (["one=1"], ["two=2"])], ids=str)
@pytest.mark.parametrize("later", [[], ["6.1.0-10-amd64"], [REALTIME, "6.1.0-11-amd64"]], ids=str)
def test_revert_cleans_each_kernels_entry_whichever_arguments_it_was_made_with(rt, machine, loader, extras, later):
    """A kernel that is installed again, as when its initrd is rebuilt, gets a new entry under the same name."""
    use(rt, loader)
    rt.tune("kernel", "boot", rt_boot_extra_args=extras[0])
    for release in ("6.1.0-10-amd64", "6.1.0-10-rt-amd64"):
        machine.install_kernel(release)
    rt.tune("kernel", "boot", rt_boot_extra_args=extras[1])
    for release in later:
        machine.install_kernel(release)
    rt.revert()
    files = machine.snapshot(*VOLATILE).items()
    assert [path for path, text in files if text and re.search(b"isolcpus|one=1|two=2", text)] == []


@pytest.mark.parametrize("loader", ["bls", "systemd-boot"])
def test_an_argument_that_we_dropped_and_someone_else_put_back_outlasts_a_revert(rt, machine, loader):
    use(rt, loader)
    install_a_kernel_before_dropping_an_argument(rt)
    machine["etc/kernel/cmdline"] = machine["etc/kernel/cmdline"].rstrip() + " one=1\n"
    machine.install_kernel("6.1.0-11-amd64")
    rt.revert()
    holders = [str(path) for path, text in machine.snapshot(*VOLATILE).items() if text and b"one=1" in text]
    entry, template = sorted(holders)
    assert ("6.1.0-11" in entry, template) == (True, "etc/kernel/cmdline")


@pytest.mark.parametrize("loader", ["bls", "systemd-boot"])
def test_an_edited_entry_gets_back_the_argument_that_only_an_earlier_tune_removed(rt, machine, loader):
    use(rt, loader, f"{LINE} own=1")
    rt.tune("kernel", "boot", rt_boot_remove_args=["own"])
    machine.install_kernel("6.1.0-10-amd64")
    rt.tune("kernel", "boot")
    (entry,) = machine.root.glob("**/loader/entries/*6.1.0-10-amd64.conf")
    entry.write_text(entry.read_text().replace(ISOLATION, f"{ISOLATION} later=2"))
    rt.revert()
    assert {"own=1", "later=2", ISOLATION} & set(entry.read_text().split()) == {"own=1", "later=2"}


@pytest.mark.parametrize("loader", ["bls", "systemd-boot"])
def test_a_new_entry_gets_back_the_argument_that_only_a_later_tune_removed(rt, machine, loader):
    use(rt, loader, f"{LINE} own=1")
    rt.tune("kernel", "boot")
    machine.install_kernel("6.2.0-1-rt-amd64")
    rt.tune("kernel")
    rt.tune("kernel", "boot", rt_boot_remove_args=["own"])
    machine.install_kernel("6.1.0-10-amd64")
    rt.revert()
    (entry,) = machine.root.glob("**/loader/entries/*6.1.0-10-amd64.conf")
    assert {"own=1", ISOLATION} & set(entry.read_text().split()) == {"own=1"}


@pytest.mark.parametrize("loader", ["bls", "systemd-boot"])
def test_revert_waits_for_the_missing_entry_of_an_installed_kernel_that_inherited_our_arguments(rt, machine, loader):
    use(rt, loader)
    install_a_kernel_before_dropping_an_argument(rt)
    (entry,) = machine.root.glob("**/loader/entries/*6.1.0-10-amd64.conf")
    entry.unlink()
    before = machine.snapshot()
    assert f"{entry.name} is missing" in rt.step("revert", rt_revert_confirm=True).error
    assert machine.snapshot() == before
    entry.touch()
    rt.revert()
    assert ISOLATION not in words(machine)


def test_someone_elses_later_edit_of_the_line_survives_tune_and_revert(rt, machine):
    use(rt, "raspberry-pi", "root=/dev/sda2 isolcpus=1 rootwait")
    rt.tune("boot")
    machine[CMDLINE] = machine[CMDLINE].replace("sda2", "sda3") + " splash"
    rt.tune("boot", rt_isolated_cpus=7)
    assert [word for word in words(machine) if "isolcpus" in word] == ["isolcpus=managed_irq,domain,7"]
    machine[CMDLINE] += " quiet"
    rt.revert()
    assert machine[CMDLINE] == "root=/dev/sda3 rootwait splash quiet isolcpus=1"


def test_rescue_entries_and_other_labels_stay_untuned(rt, machine):
    use(rt, "bls")
    rt.tune("boot")
    assert machine[f"{ENTRIES}/7a-0-rescue.conf"].endswith(LINE)
    assert ISOLATION in machine["etc/default/grub"]


def test_the_pis_notice_stays_and_its_line_stays_one(rt, machine):
    use(rt, "raspberry-pi", "console=serial0,115200 root=/dev/sda2 rootwait")
    notice = machine["boot/cmdline.txt"]
    rt.settle(rt_boot_extra_args="console=tty1 coherent_pool=2M")
    assert (machine["boot/cmdline.txt"], len(machine[CMDLINE].splitlines())) == (notice, 1)
    assert not rt.step("audit").error


def test_config_txt_can_name_another_file(rt, machine):
    use(rt, "raspberry-pi")
    machine["boot/firmware/config.txt"] = "os_prefix=current/\n[tryboot]\nos_prefix=new/\n[all]\ncmdline=line.txt"
    machine["boot/firmware/current/line.txt"] = LINE
    rt.tune("boot")
    assert (ISOLATION in machine["boot/firmware/current/line.txt"], machine[CMDLINE]) == (True, LINE)


@pytest.mark.parametrize(("loader", "longest"), [("extlinux", 511), ("u-boot-menu", 503)])
def test_an_append_line_that_u_boot_cannot_take(rt, machine, loader, longest):
    use(rt, loader)
    rt.tune("boot")
    room = longest - len(machine.next_line().partition(" ")[2]) - len(" x=")
    assert "would take 512 characters" in rt.refusal("boot", rt_boot_extra_args="x=" + "y" * (room + 1))
    rt.tune("boot", rt_boot_extra_args="x=" + "y" * room)
    assert len(machine.next_line().partition(" ")[2]) == longest
    assert rt.tune("boot", rt_boot_extra_args="x=" + "z" * (room + 1), rt_boot_uboot_max_line=2047).changed


def test_more_words_than_setenv_takes(rt, machine):
    use(rt, "u-boot-env")
    set_environment(machine, loglevel="4 a b")
    rt.tune("boot", rt_boot_extra_args="d")
    assert len(words(machine)) == 14
    assert "would get 15 words" in rt.refusal("boot", rt_boot_extra_args="d e")
    set_environment(machine, setargs_mmc='setenv bootargs "root=${root} a b c x e f g h i j k l m" ; bootz')
    rt.tune("boot", rt_isolated_cpus="none", rt_boot_extra_args="n o p")
    assert json.loads(machine["dev/u-boot-env"])["setargs_mmc"] == (
        'setenv bootargs "root=${root} a b c x e f g h i j k l m n o p" ; bootz'
    )


def test_words_count_in_the_script_that_uses_the_named_variable(rt, machine):
    use(rt, "u-boot-env")
    set_environment(machine, optargs="quiet", setargs_mmc=f"setenv bootargs {LINE} a b c ${{optargs}}")
    assert "would get 15 words" in rt.refusal("boot", rt_boot_uboot_variable="optargs", rt_boot_extra_args="e")
    rt.tune("boot", rt_boot_uboot_variable="optargs")
    assert ISOLATION in words(machine)


@pytest.mark.parametrize("variable", ["bootargs", "bootcmd", "setargs_nand"])
def test_a_variable_that_would_have_no_effect(rt, variable):
    use(rt, "u-boot-env")
    assert "Name the one that does: setargs_mmc" in rt.refusal("boot", rt_boot_uboot_variable=variable)


def test_an_environment_that_is_read_with_a_warning_is_never_written(rt, monkeypatch):
    """The container scenario has the real tool do this, from a wrong size in fw_env.config."""
    use(rt, "u-boot-env")
    defaults = subprocess.CompletedProcess([], 0, "setargs_mmc=x\n", "Cannot read environment, using default\n")
    run = Host.run
    monkeypatch.setattr(
        Host, "run", lambda host, *argv, **more: defaults if "fw_printenv" in argv else run(host, *argv, **more)
    )
    assert "size in /etc/fw_env.config" in rt.refusal()


def test_the_environment_needs_consent_and_is_backed_up_first(rt, machine):
    use(rt, "u-boot-env")
    before = machine["dev/u-boot-env"]
    ran = rt.tune("boot", rt_allow_uboot_env=False, rt_allow_reboot=True)
    assert ("needs -e rt_allow_uboot_env=true" in ran.text, machine["dev/u-boot-env"]) == (True, before)
    rt.tune("boot")
    assert "loglevel=${loglevel} isolcpus" in machine["dev/u-boot-env"]
    assert machine["var/lib/quietcore/u-boot-env.txt"].splitlines() == [
        f"{k}={v}" for k, v in json.loads(before).items()
    ]
    assert "rt_allow_uboot_env" in rt.step("tune", ["boot"], rt_skip="*boot arguments", rt_allow_uboot_env=False).error


@pytest.mark.parametrize(
    ("loader", "argument"), [("bls", "memmap=4K$1"), ("extlinux", "a=${b}"), ("u-boot-env", "a=b;reset")]
)
def test_text_that_a_loader_would_interpret(rt, loader, argument):
    use(rt, loader)
    assert "on unchanged" in rt.refusal("boot", rt_boot_extra_args=argument)


def test_leftover_files_of_another_loader_are_ignored(rt, machine):
    machine[EXTLINUX] = machine["boot/efi/loader/loader.conf"] = "default x\nlabel x\nappend root=/dev/sda1"
    assert "boot loader grub;" in rt.step("plan").text
    machine["proc/cmdline"] = "root=/dev/nfs"
    assert "no sign of their use" in rt.refusal()


def test_two_plausible_loaders(rt, machine):
    use(rt, "extlinux")
    machine["sys/firmware/efi/fw_platform_size"] = machine["boot/efi/loader/loader.conf"] = ""
    assert "systemd-boot or extlinux may have booted" in rt.refusal()
    assert "its files are not there" in rt.refusal(rt_boot_loader="bls")
    rt.tune("boot", rt_boot_loader="Extlinux")
    assert ISOLATION in words(machine)


def test_a_pi_that_boots_through_u_boot(rt, machine):
    use(rt, "raspberry-pi")
    machine[EXTLINUX], machine[f"{TREE}/chosen/u-boot,version"] = f"label x\nappend {LINE}", "2023.01"
    assert "boot loader extlinux;" in rt.step("plan").text


@pytest.mark.parametrize(
    ("loader", "path", "text"),
    [
        ("systemd-boot", "boot/efi/EFI/Linux/debian.efi", "image"),
        ("systemd-boot", "etc/kernel/install.conf", "layout=uki"),
        ("raspberry-pi", "boot/firmware/boot.sig", "signature"),
        ("grub", "boot/grub/grub.cfg.sig", "signature"),
    ],
)
def test_signed_and_unified_images(rt, machine, loader, path, text):
    use(rt, loader)
    machine[path] = text
    assert "cannot rebuild or sign. Set rt_boot_loader: manual" in rt.refusal()


@pytest.mark.parametrize("loader", [name for name in LOADERS if name != "u-boot-env"])
@pytest.mark.parametrize("cause", ["not writable", "Make room"])
def test_a_boot_partition_that_is_read_only_or_full(rt, machine, monkeypatch, loader, cause):
    use(rt, loader)
    boot, access, statvfs = str(machine.root / "boot"), os.access, os.statvfs
    full = os.statvfs_result((1024, 1024, 9, 0, 0, 0, 0, 0, 0, 255))
    if cause == "Make room":
        monkeypatch.setattr(os, "statvfs", lambda path: full if path.startswith(boot) else statvfs(path))
    else:
        monkeypatch.setattr(os, "access", lambda path, mode: not str(path).startswith(boot) and access(path, mode))
    assert cause in rt.refusal("boot")


@pytest.mark.parametrize(
    ("files", "command"),
    [
        ({"etc/os-release": 'ID="sles"\nID_LIKE="suse"'}, "update-bootloader"),
        ({"etc/os-release": "ID=opensuse", "etc/sysconfig/bootloader": 'LOADER_TYPE="grub2-bls"'}, "sdbootutil"),
        ({"run/ostree-booted": "", "stubs/rpm-ostree": ""}, f"rpm-ostree kargs --append-if-missing={ISOLATION} "),
        ({"run/ostree-booted": ""}, f'kargs = ["{ISOLATION}", '),
    ],
)
def test_systems_with_a_tool_of_their_own_are_sent_to_it(rt, machine, files, command):
    for path, text in files.items():
        machine[path] = text
        (machine.root / path).chmod(0o755)
    before = machine["boot/grub/grub.cfg"]
    assert command in rt.tune("kernel", "boot").text
    assert machine["boot/grub/grub.cfg"] == before


def real_file(rt, machine, loader, target, path):
    use(rt, loader)
    for entry in machine.root.glob("boot/**/entries/*.conf"):
        entry.unlink()
    (machine.root / target).write_bytes(original := path.read_bytes())
    before = machine.snapshot(*VOLATILE, "var")
    rt.tune("boot")
    assert not rt.tune("boot").changed
    changed = (machine.root / target).read_bytes()
    rt.step("revert", rt_revert_confirm=True)
    assert machine.snapshot(*VOLATILE, "var") == before
    theirs = [word for word in original.split() if not word.startswith(b"rcu_nocbs=")]
    assert [word for word in changed.split() if word in original.split()] == theirs
    return changed.decode()


@corpus.each("boot/bls/*.conf")
def test_real_bls_entries(rt, machine, path):
    tuned = real_file(rt, machine, "kernelopts", f"{ENTRIES}/real.conf", path)
    assert tuned.count(ISOLATION) == ("$kernelopts" not in tuned)


@corpus.each("boot/systemd-boot/*.conf")
def test_real_systemd_boot_entries(rt, machine, path):
    assert real_file(rt, machine, "systemd-boot", "boot/efi/loader/entries/real.conf", path).count(ISOLATION) == 1


@corpus.each("boot/extlinux/*.conf")
def test_real_extlinux_files(rt, machine, path):
    assert real_file(rt, machine, "extlinux", EXTLINUX, path).count(ISOLATION) == 1


@corpus.each("boot/rpi/*cmdline.txt")
def test_real_cmdline_files(rt, machine, path):
    assert len(real_file(rt, machine, "raspberry-pi", CMDLINE, path).splitlines()) == 1


@corpus.each("boot/uboot/*.txt")
def test_real_environments(rt, machine, path):
    use(rt, "u-boot-env")
    variables = dict(line.split("=", 1) for line in path.read_text().splitlines() if "=" in line and line[0] != "#")
    name = next(name for name in ("set_bootargs", "extraargs", "bootargs") if name in variables)
    machine["dev/u-boot-env"] = json.dumps(variables)
    rt.tune("boot", rt_boot_uboot_variable=name)
    assert json.loads(machine["dev/u-boot-env"])[name].startswith(f"{variables[name].rstrip()} {ISOLATION}")
    rt.step("revert", rt_revert_confirm=True)
    assert json.loads(machine["dev/u-boot-env"]) == variables
