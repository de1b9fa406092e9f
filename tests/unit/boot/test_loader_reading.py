"""A loader's configuration is read as the loader reads it, whatever else has written there."""

import shlex
import subprocess

import corpus
import pytest
from fake.loaders import ENTRIES, LINE, TREE
from fake.machine import ORDINARY, REALTIME

ISOLATION = "isolcpus=managed_irq,domain,5-7"
pytestmark = pytest.mark.parametrize("machine", [{"realtime": True}], indirect=True)


def set_variables(machine, *words):
    machine.command("grub2-editenv", f"{machine.root}/boot/grub2/grubenv", "set", *words)


@pytest.mark.parametrize(("loader", "folder"), [("bls", ENTRIES), ("systemd-boot", "boot/efi/loader/entries")])
@pytest.mark.parametrize("root", ["root=/dev/vg/snapshot", "root=/dev/vda1 rootflags=subvol=snapshot"])
def test_a_snapshots_entry_is_never_chosen(rt, machine, loader, folder, root):
    machine.use_loader(loader)
    for release in (ORDINARY, REALTIME):
        text = machine[f"{folder}/7a-{release}.conf"].replace("root=/dev/vda1", f"{root} snapshot")
        machine[f"{folder}/7a-f00d123-{release}.conf"] = text
    rt.tune(rt_boot_trial=False)
    assert (REALTIME in machine.next_line(), "snapshot" in machine.next_line()) == (True, False)


def test_a_default_that_an_earlier_run_gave_to_a_snapshot_is_taken_back(rt, machine):
    machine.use_loader("bls")
    rt.settle()
    machine[f"{ENTRIES}/7a-f00d-{REALTIME}.conf"] = machine[f"{ENTRIES}/7a-{REALTIME}.conf"].replace("vda1", "snapshot")
    assert not rt.tune().changed
    set_variables(machine, f"saved_entry=7a-f00d-{REALTIME}")
    assert rt.step("audit").error
    rt.tune()
    assert "snapshot" not in machine.next_line()


def test_tuneds_arguments_that_agree_with_ours_are_harmless(rt, machine):
    machine.use_loader("bls")
    set_variables(machine, "tuned_params=skew_tick=1 quiet")
    rt.tune(rt_allow_reboot=True)
    assert (rt.roll().error, rt.step("audit").error) == ("", "")
    assert machine["proc/cmdline"].count("skew_tick=1") == 2


@pytest.mark.parametrize("where", ["grubenv", "grub.cfg", "Debian"])
def test_tuneds_arguments_that_defeat_ours_are_refused_by_name(rt, machine, where):
    machine["etc/tuned/active_profile"] = "network-latency"
    line = '\nset tuned_params="skew_tick=1 tsc=reliable"'
    if where == "Debian":
        machine["etc/default/grub"] = 'GRUB_CMDLINE_LINUX_DEFAULT="quiet \\$tuned_params"'
        machine.command("update-grub")
        machine["boot/grub/grub.cfg"] += line
    else:
        machine.use_loader("bls")
        set_variables(machine, "tuned_params=skew_tick=1 tsc=reliable" if where == "grubenv" else "tuned_params=")
        machine["boot/grub2/grub.cfg"] += line * (where == "grub.cfg")
    assert "TuneD's profile network-latency puts tsc=reliable" in rt.refusal()
    assert not rt.step("plan", rt_boot_tsc="reliable").error


@pytest.mark.parametrize("edit", [lambda words: [*words, "audit=1"], lambda words: [*words[:4], *words[:3:-1]]])
def test_another_order_in_which_ours_take_effect_is_no_drift(rt, machine, edit):
    machine.use_loader("bls")
    rt.settle()
    path = f"{ENTRIES}/7a-{REALTIME}.conf"
    head, _key, line = machine[path].partition("options ")
    machine[path] = f"{head}options {' '.join(edit(line.split()))}"
    machine["etc/kernel/cmdline"] = " ".join(edit(machine["etc/kernel/cmdline"].split()))
    assert (rt.step("audit").error, rt.tune().changed) == ("", False)
    machine[path] += " tsc=unstable"
    assert rt.step("audit").error


@pytest.mark.parametrize("line", ["GRUB_DEFAULT=0", "#GRUB_DEFAULT=saved"])
def test_a_pin_that_grub_would_ignore_is_refused(rt, machine, line):
    machine.use_loader("bls")
    machine["etc/default/grub"] = machine["etc/default/grub"].replace("GRUB_DEFAULT=saved", line)
    machine["boot/grub2/grub.cfg"] = machine["boot/grub2/grub.cfg"].replace("${saved_entry}", "0")
    assert ("/etc/default/grub:1 has GRUB_DEFAULT=0" if line[0] != "#" else "has no GRUB_DEFAULT") in rt.refusal()


@pytest.mark.parametrize("sign", ["link", "name"])
@pytest.mark.parametrize("own", ["boot/efi/EFI/rocky", "boot/grub2"])
def test_a_dead_folder_on_the_esp_is_not_taken_for_grubs(rt, machine, sign, own):
    machine.use_loader("bls")
    machine["sys/firmware/efi/fw_platform_size"], machine["boot/efi/EFI/rocky/grub.cfg"] = (
        64,
        "configfile $prefix/grub.cfg",
    )
    for folder in ("boot/efi/EFI/centos", own):
        for name in ("grub.cfg", "grubenv"):
            machine[f"{folder}/{name}"] = machine[f"boot/grub2/{name}"]
    if sign == "link":
        machine.link("etc/grub2-efi.cfg", f"{own}/grub.cfg")
    else:
        machine["etc/os-release"] = 'ID="rocky"'
    rt.tune("boot")
    assert list(machine.root.rglob("custom.cfg")) == [machine.root / own / "custom.cfg"]


def sourced(machine):
    script = '. ./etc/default/grub; echo "$GRUB_CMDLINE_LINUX $GRUB_CMDLINE_LINUX_DEFAULT"'
    return shlex.split(subprocess.check_output(["bash", "-c", script], cwd=machine.root, text=True))


def assert_ours_once_and_back(rt, machine):
    before, theirs = machine.snapshot("proc", "sys"), sourced(machine)
    rt.tune("boot", rt_boot_trial=False)
    ours = rt.report("plan")["boot_args"]
    keys = {one.partition("=")[0] for one in ours}
    assert sorted(sourced(machine)) == sorted([*ours, *(one for one in theirs if one.partition("=")[0] not in keys)])
    assert not rt.tune("boot", rt_boot_trial=False).changed
    rt.revert()
    assert machine.snapshot("proc", "sys") == before


@pytest.mark.parametrize(
    "text",
    [
        'GRUB_CMDLINE_LINUX="quiet isolcpus=6-7"\nGRUB_CMDLINE_LINUX="$GRUB_CMDLINE_LINUX audit=0"\n',
        'GRUB_CMDLINE_LINUX_DEFAULT="console=ttyS0"',
        'GRUB_CMDLINE_LINUX="quiet"\nGRUB_CMDLINE_LINUX_DEFAULT="isolcpus=1"\n',
        'MINE="nohz_full=1 quiet"\nexport GRUB_CMDLINE_LINUX="$MINE \\\n  audit=0"\n',
        "GRUB_CMDLINE_LINUX=quiet\n",
        'GRUB_CMDLINE_LINUX="quiet" # not "splash"\n',
    ],
)
def test_with_entry_files_the_defaults_are_still_a_shell_script(rt, machine, text):
    machine.use_loader("bls")
    machine.write("etc/default/grub", text)
    assert_ours_once_and_back(rt, machine)


@corpus.each("boot/grub/[!u]*")
def test_real_defaults_with_entry_files(rt, machine, path):
    machine.use_loader("bls")
    machine.write("etc/default/grub", (path / "grub").read_text())
    assert_ours_once_and_back(rt, machine)


@pytest.mark.parametrize(
    "theirs", ["hugepagesz=1G hugepages=2", "default_hugepagesz=1G hugepages=2", "hugepagesz=1024M hugepages=2"]
)
@pytest.mark.parametrize("loader", ["grub", "bls"])
def test_a_second_count_for_one_size_of_huge_pages(rt, machine, theirs, loader):
    line = f"{LINE} hugepagesz=2M hugepages=9 {theirs}"
    machine["etc/default/grub"] = f'GRUB_CMDLINE_LINUX="{line}"'
    machine.use_loader(loader, line)
    rt.variables.update(rt_boot_extra_args="hugepagesz=1G hugepages=6", rt_boot_trial=False)
    assert "rt_boot_remove_args" in rt.refusal()
    rt.tune("boot", rt_boot_remove_args=theirs)
    assert " ".join(word for word in machine.next_line().split() if "hugepages" in word) == (
        "hugepagesz=2M hugepages=9 hugepagesz=1G hugepages=6"
    )


@pytest.mark.parametrize(
    ("model", "config", "edited"),
    [
        ("4 Model B Rev 1.4", "include board.txt", "plc.txt"),
        ("4 Model B Rev 1.4", "[pi5]\ncmdline=plc.txt\n[all]", "cmdline.txt"),
        ("4 Model B Rev 1.4", "[pi5]\ninclude board.txt", "cmdline.txt"),
        ("4 Model B Rev 1.4", "[pi5]\r\n[PI4]\r\ncmdline=plc.txt\r\n[none]\r\ncmdline=no.txt", "plc.txt"),
        ("4 Model B Rev 1.4", "[cm4]\ncmdline=plc.txt", "cmdline.txt"),
        ("400 Rev 1.0", "[pi4]\ncmdline=no.txt\n[pi400]\ncmdline=plc.txt", "plc.txt"),
        ("Compute Module 5 Rev 1.0", "[pi5]\ncmdline=plc.txt\n[tryboot]\ncmdline=no.txt", "plc.txt"),
        ("4 Model B Rev 1.4", "[board-type=0x11]\n[0x12345678]\ncmdline=plc.txt\n[0x9]\ncmdline=no.txt", "plc.txt"),
        ("4 Model B Rev 1.4", "[gpio4=1]\ncmdline=no.txt\n[all]\ncmdline=plc.txt", "plc.txt"),
        ("4 Model B Rev 1.4", "[gpio4=1]\ninclude board.txt", "only the firmware can judge"),
        ("4 Model B Rev 1.4", "include config.txt", "Check them for a loop"),
    ],
)
def test_config_txt_is_read_as_the_firmware_reads_it(rt, machine, model, config, edited):
    machine.use_loader("raspberry-pi")
    machine[f"{TREE}/model"] = f"Raspberry Pi {model}\0"
    machine["proc/cpuinfo"] += "\nRevision\t: c03114\nSerial\t\t: 1000000012345678"
    machine["boot/firmware/config.txt"], machine["boot/firmware/board.txt"] = config, "cmdline=plc.txt"
    machine["boot/firmware/plc.txt"] = machine["boot/firmware/no.txt"] = LINE
    if not edited.endswith(".txt"):
        assert edited in rt.refusal("boot")
        return
    rt.tune("boot", rt_boot_trial=False)
    assert [path.name for path in machine.root.glob("boot/firmware/*") if ISOLATION in path.read_text()] == [edited]


def test_a_u_boot_menu_without_drop_ins_is_refused(rt, machine):
    machine.use_loader("u-boot-menu")
    machine["usr/sbin/u-boot-update"] = ". /etc/default/u-boot"
    assert "older than 4.2.0" in rt.refusal()
    machine["usr/share/u-boot-menu/read-config"] = "for file in /etc/u-boot-menu/conf.d/*.conf"
    assert rt.tune().changed
