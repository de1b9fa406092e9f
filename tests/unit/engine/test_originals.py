"""An original goes only after its return was read back, and only ordinary files are replaced."""

import errno
import json
import os
import random
import shutil
import stat
import struct
import tempfile
from pathlib import Path

import pytest
from ansible_collections.quietcore.linux.plugins.module_utils._domain import hypervisor
from ansible_collections.quietcore.linux.plugins.module_utils._machine.fixture import FixtureHost
from ansible_collections.quietcore.linux.plugins.module_utils._machine.host import Host
from fake import libvirt
from fake.driver import Driver
from fake.loaders import LOADERS
from fake.machine import REALTIME, FakeMachine

VOLATILE = ("proc", "sys")
ORIGINALS = "var/lib/quietcore"


def use(rt, loader):
    """Only under GRUB and systemd-boot does the fake machine's package manager remove a kernel's entry."""
    if loader not in ("grub", "systemd-boot"):
        rt.machine.add_kernel(REALTIME)
    rt.machine.use_loader(loader)
    if loader == "u-boot-env":
        rt.variables.update(rt_boot_uboot_variable="setargs_mmc", rt_allow_uboot_env=True)


def hide(machine, path):
    """As unmounting does, a folder is left empty. Gives what brings it back."""
    place, aside = machine.root / path, machine.root.with_name("aside")
    place.rename(aside)
    if aside.is_dir():
        place.mkdir()

    def restore():
        shutil.rmtree(place) if place.is_dir() else place.unlink(missing_ok=True)
        aside.rename(place)

    return restore


def revert(rt):
    return rt.step("revert", rt_revert_confirm=True, rt_allow_uboot_env=True)


@pytest.mark.parametrize("loader", LOADERS)
@pytest.mark.parametrize("rebooted", [False, True])
def test_whatever_is_missing_or_unreadable_a_later_revert_restores_the_same_bytes(
    rt, machine, monkeypatch, loader, rebooted
):
    use(rt, loader)
    chance, before = random.Random(f"{loader}{rebooted}"), machine.snapshot(*VOLATILE)
    rt.settle() if rebooted else rt.tune()
    tuned = machine.snapshot(*VOLATILE)
    edited = sorted(path for path in before if tuned[path] != before[path] and path != "dev/u-boot-env")
    mounts = [path for path in ("boot", "boot/efi", "boot/firmware", "usr/local") if path in machine]
    commands = sorted(f"stubs/{path.name}" for path in machine.root.glob("stubs/*") if "." not in path.name)
    touched = sorted(path for path in tuned if tuned[path] is not None and tuned[path] != before.get(path))
    cases = [("missing", path) for path in (*mounts, *edited, *chance.sample(commands, 2))]
    cases += [("unreadable", path) for path in chance.sample(touched, 2)]
    saved, variables, read = machine.root.with_name("saved"), dict(rt.variables), Host.read_bytes
    shutil.copytree(machine.root, saved, symlinks=True)
    for how, path in cases:

        def failing(host, wanted, limit=-1, path=path):
            if wanted == f"/{path}":
                raise OSError(errno.EIO, "Input/output error")
            return read(host, wanted, limit)

        with monkeypatch.context() as patch:
            restore = hide(machine, path) if how == "missing" else patch.setattr(Host, "read_bytes", failing)
            revert(rt)
        if restore:
            restore()
        rt.revert()
        assert machine.snapshot(*VOLATILE) == before, (how, path)
        rt.variables = dict(variables)
        shutil.rmtree(machine.root)
        shutil.copytree(saved, machine.root, symlinks=True)


@pytest.mark.parametrize("lacking", ["socket", "binding", "uri"])
def test_a_domain_that_cannot_be_read_keeps_its_originals_and_its_huge_pages(rt, machine, virt, monkeypatch, lacking):
    virt.define("a")
    original = virt.stored("a")
    rt.settle(rt_domains=[{"name": "a", "cpus": "4-5"}])
    before, import_module = machine.snapshot(), hypervisor.importlib.import_module
    with monkeypatch.context() as patch:
        if lacking == "socket":
            del machine["run/libvirt/libvirt-sock"]
        elif lacking == "binding":
            patch.setattr(hypervisor.importlib, "import_module", lambda name: import_module(f"no_{name}"))
        else:
            patch.setitem(rt.variables, "rt_domain_uri", "test:///other")
        assert "Its originals are kept" in revert(rt).error
    assert machine.snapshot() == before
    machine["run/libvirt/libvirt-sock"] = ""
    rt.revert()
    assert virt.stored("a") == original


def test_automatic_placement_comes_back(rt, virt):
    virt.connection.defineXML(libvirt.xml("a").replace("<vcpu>", "<vcpu placement='auto'>"))
    original = virt.stored("a")
    rt.settle(rt_domains=[{"name": "a", "cpus": "4-5"}])
    assert "placement='auto'" not in virt.stored("a")
    assert "kept" not in rt.revert().text
    assert virt.stored("a") == original


@pytest.mark.parametrize("pattern", ["/var/crash/core.[%e].%p", "|/bin/keep  [a] %p", ""])
def test_a_knob_comes_back_to_the_letter(rt, machine, pattern):
    machine["proc/sys/kernel/core_pattern"] = pattern
    assert "conflict" not in rt.tune("scheduler", rt_sysctl={"kernel.core_pattern": "core.[x]"}).text
    rt.tune("scheduler")
    assert (machine.root / "proc/sys/kernel/core_pattern").read_text() == f"{pattern}\n"


@pytest.mark.parametrize("end", ["", "\n"])
@pytest.mark.parametrize(
    ("loader", "path"), [("grub", "etc/default/irqbalance"), ("systemd-boot", "boot/efi/loader/loader.conf")]
)
def test_a_line_after_our_block_stays_a_line(rt, machine, loader, path, end):
    use(rt, loader)
    machine.write(path, f"#FIRST=1{end}")
    rt.tune()
    machine[path] += "\n#LAST=2"
    rt.revert()
    assert (machine.root / path).read_text() == "#FIRST=1\n#LAST=2\n"


def test_a_knob_that_the_kernel_holds_on_to_keeps_its_original(rt, machine):
    rt.tune("memory")
    rt.refused["/proc/sys/vm/stat_interval"] = errno.EBUSY
    revert(rt)
    del rt.refused["/proc/sys/vm/stat_interval"]
    revert(rt)
    assert (machine["proc/sys/vm/stat_interval"], ORIGINALS in machine) == ("1", False)


@pytest.mark.parametrize("path", ["etc/systemd/system/quietcore-hold.service", "etc/sysctl.d/99-quietcore-memory.conf"])
@pytest.mark.parametrize("device", [True, False])
def test_a_mask_is_never_written_through(rt, machine, path, device):
    if device:
        # A pipe stands for the device, which only root could make.
        del machine["dev/null"]
        os.mkfifo(machine.root / "dev/null")
    machine.link(path, "dev/null")
    assert f"/{path} is a link to /dev/null" in rt.refusal()
    assert stat.S_ISFIFO((machine.root / "dev/null").stat().st_mode) == device


@pytest.mark.parametrize("target", ["{outside}", "../../../outside", "../../../../../../../../../../..{outside}"])
def test_no_link_leads_out_of_a_fixture(machine, tmp_path, target):
    outside = tmp_path / "outside"
    outside.write_text("theirs")
    os.symlink(target.format(outside=outside), machine.root / "etc/default/escape")
    host = FixtureHost(str(machine.root))
    assert host.read("/etc/default/escape") is None
    (machine.root / host.resolve("/etc/default/escape")[1:]).parent.mkdir(parents=True, exist_ok=True)
    host.replace("/etc/default/escape", "ours")
    assert (host.read("/etc/default/escape"), outside.read_text()) == ("ours", "theirs")
    host.remove("/etc/default/escape")
    assert outside.exists()


@pytest.mark.parametrize(
    ("link", "target"), [("proc/irq/9", ""), ("proc/irq/9/smp_affinity_list", "smp_affinity_list")]
)
def test_no_link_leads_a_knob_out_of_a_fixture(machine, tmp_path, link, target):
    outside = tmp_path / "smp_affinity_list"
    outside.write_text("theirs")
    (machine.root / link).parent.mkdir(exist_ok=True)
    os.symlink(os.path.relpath(tmp_path / target, (machine.root / link).parent), machine.root / link)
    host = FixtureHost(str(machine.root))
    assert "9" in host.names("/proc/irq")
    assert host.value("/proc/irq/9/smp_affinity_list") is None
    with pytest.raises(FileNotFoundError):
        host.set_value("/proc/irq/9/smp_affinity_list", "0")
    assert outside.read_text() == "theirs"


@pytest.fixture
def on_disk():
    """Before Linux 6.6, a file in memory can have no attributes of the user's."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        yield Path(folder)


def test_a_replaced_file_keeps_its_attributes(on_disk, monkeypatch):
    machine = FakeMachine(on_disk / "root").create()
    rt = Driver(machine, on_disk / "reports", monkeypatch)
    path = machine.root / "etc/fstab"
    entries = ((1, 6, -1), (2, 4, 1234), (4, 4, -1), (16, 4, -1), (32, 4, -1))
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    attributes = {"user.note": b"mine", "system.posix_acl_access": acl}
    try:
        for name, value in attributes.items():
            os.setxattr(path, name, value)
    except OSError:
        pytest.skip("this file system has no extended attributes")
    for step in (rt.tune, rt.revert):
        step()
        assert {name: os.getxattr(path, name) for name in attributes} == attributes


@pytest.mark.parametrize("loader", ["grub", "bls", "systemd-boot"])
def test_a_revert_takes_away_the_draft_of_any_write_that_was_killed(rt, machine, loader):
    use(rt, loader)
    before = machine.snapshot(*VOLATILE)
    rt.tune()
    changed = [path for path, data in machine.snapshot(*VOLATILE).items() if data not in (None, before.get(path))]
    for path in (machine.root / one for one in changed if "quietcore" in one or one.startswith("etc/")):
        if not path.is_symlink():
            path.with_name(f".{path.name}.quietcore-new").write_text("half")
    rt.revert()
    assert machine.snapshot(*VOLATILE) == before


@pytest.mark.parametrize("loader", ["grub", "bls", "extlinux", "raspberry-pi", "u-boot-menu"])
@pytest.mark.parametrize("then", [None, {}, {"rt_isolated_cpus": 7}])
def test_our_own_work_goes_even_where_its_record_was_deleted(rt, machine, loader, then):
    use(rt, loader)
    line, fstab = machine.next_line().split()[1:], machine["etc/fstab"]
    rt.settle(rt_boot_extra_args="audit=0")
    for concern in ("boot", "runtime", "scheduler", "irq", "memory"):
        del machine[f"{ORIGINALS}/{concern}.json"]
    if then is not None:
        rt.tune(**then)
    rt.revert()
    assert (machine.next_line().split()[1:], machine["etc/fstab"]) == (line, fstab)
    assert [path for path, data in machine.snapshot(*VOLATILE).items() if "quietcore" in f"{path}{data}"] == []


def test_arguments_that_were_there_before_us_stay(rt, machine):
    machine.add_kernel(REALTIME)
    machine.use_loader(
        "extlinux",
        "root=/dev/vda1 isolcpus=managed_irq,domain,5-7 nohz_full=5-7 rcu_nocbs=5-7 irqaffinity=0-4 skew_tick=1 psi=0",
    )
    line = machine.next_line()
    rt.settle()
    rt.revert()
    assert machine.next_line() == line


@pytest.mark.parametrize("path", ["etc/quietcore/memory.json", f"{ORIGINALS}/memory.json"])
def test_a_kind_from_a_later_release_is_not_called_damage(rt, machine, path):
    rt.tune()
    machine[path] = machine[path].replace('"kind": "ksm"', '"kind": "sriov"')
    assert "newer quietcore.linux" in revert(rt).error


def test_a_mistake_in_another_variable_does_not_block_a_revert(rt, machine):
    rt.tune("memory")
    assert "rt_serial" in rt.step("revert", rt_revert_confirm=True, rt_serial="all").error
    mistakes = {"rt_profile": "fast", "rt_isolated_cpu": 1, "rt_domains": "x", "rt_boot_uboot_variable": "a b"}
    assert not rt.step("revert", rt_revert_confirm=True, **mistakes).error
    assert ORIGINALS not in machine


def test_a_journal_that_a_kill_has_left_is_read_up_to_its_last_whole_line(rt, machine, monkeypatch):
    before = machine.snapshot("proc/sys/kernel/random")
    with monkeypatch.context() as patch:
        patch.setattr(
            "ansible_collections.quietcore.linux.plugins.module_utils._engine.core.converge.tidy", lambda _host: None
        )
        rt.tune("memory")
    with open(machine.root / ORIGINALS / "memory.journal", "a") as journal:
        journal.write('{"kind": "sys')
    rt.tune("memory", rt_memory_overcommit="never")
    rt.revert()
    assert machine.snapshot("proc/sys/kernel/random") == before


def places(value, trail=()):
    yield trail
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield from places(value[key], (*trail, key))


@pytest.mark.parametrize("seed", range(4))
def test_an_edited_state_file_never_gives_a_traceback(rt, machine, virt, seed):
    chance = random.Random(seed)
    machine.use_loader("grub")
    virt.define("a")
    rt.variables.update(rt_domains=[{"name": "a", "cpus": "4-5"}], rt_irq_pins=[{"device": "lan7", "cpus": 1}])
    rt.tune()
    files = [
        path for folder in ("etc", "var/lib", "run") for path in sorted(machine.root.glob(f"{folder}/quietcore/*.*"))
    ]
    saved = machine.root.with_name("saved")
    shutil.copytree(machine.root, saved, symlinks=True)
    for _case in range(25):
        path = chance.choice(files)
        document = {"all": json.loads(path.read_text())}
        *trail, last = chance.choice(list(places(document))[1:])
        holder = document
        for key in trail:
            holder = holder[key]
        holder[last] = chance.choice([None, 7, "x", [], {}, [[]], {"x": 1}, True, -1.5])
        path.write_text(json.dumps(document["all"]))
        for do in ("audit", "tune", "revert"):
            assert isinstance(rt.step(do, rt_revert_confirm=True).text, str)
        shutil.rmtree(machine.root)
        shutil.copytree(saved, machine.root, symlinks=True)
