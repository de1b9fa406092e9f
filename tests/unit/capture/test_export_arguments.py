"""The kernel's arguments in an export: after an earlier export, and with credentials among them."""

import os
import shutil
import stat
import subprocess

import pytest
from ansible_collections.quietcore.linux.plugins.module_utils._credentials import MASK
from ansible_collections.quietcore.linux.plugins.plugin_utils._steps.session.session import Session, UnreachableError
from fake.exported import SCRIPT, export

ISOLATION = "isolcpus=managed_irq,domain,5-7 nohz_full=5-7 rcu_nocbs=5-7 irqaffinity=0-4 skew_tick=1 psi=0"
STANDARD = f"{ISOLATION} mce=ignore_ce tsc=nowatchdog"
AGGRESSIVE = f"{ISOLATION} mce=off intel_pstate=disable pcie_aspm.policy=performance tsc=reliable"
AGGRESSIVE_IN_2_0_0 = AGGRESSIVE.replace("mce=off", "mce=off idle=poll processor.max_cstate=1")
NO_ARGUMENTS = {"rt_skip": ["*boot arguments"]}
U_BOOT = {"rt_boot_uboot_variable": "setargs"}
PASSWORD = "rd.iscsi.password=hush1"


def set_u_boot(machine, setargs):
    machine["stubs/environment"] = f"bootcmd=run setargs; bootm\nsetargs={setargs}\ntty=ttyS0\nwifi=private"
    machine["stubs/fw_printenv"] = '#!/bin/sh\ncat "${0%/*}/environment"'
    (machine.root / "stubs/fw_printenv").chmod(0o755)


@pytest.fixture
def flash(rt, machine, tmp_path):
    """Exports, and boots the fake machine with the result. Gives its new line."""

    def run(**variables):
        folder = export(rt, tmp_path / "export", **variables)
        shutil.copytree(folder / "rootfs", machine.root, dirs_exist_ok=True)
        machine["proc/cmdline"] = (folder / "cmdline").read_text().strip()
        if (folder / "u-boot.env").exists():
            set_u_boot(machine, (folder / "u-boot.env").read_text().strip().removeprefix("setargs="))
        return machine["proc/cmdline"]

    return run


@pytest.fixture
def plan(rt, tmp_path):
    return lambda saved, **more: rt.step("plan", rt_sysroot=saved, rt_export_dir=str(tmp_path / "export"), **more)


def texts(tmp_path):
    return {path.name: path.read_text() for path in (tmp_path / "export").rglob("*") if path.is_file()}


def test_an_export_has_the_whole_line_and_what_it_leaves_out(machine, flash, tmp_path):
    del machine["run/systemd"]
    assert flash(rt_boot_remove_args="quiet", rt_workload_groups=[{"name": "realtime"}]) == f"root=UUID=1 ro {STANDARD}"
    assert [line.partition(",")[0] for line in texts(tmp_path)["not-exported.txt"].splitlines()] == [
        "a kernel with PREEMPT_RT",
        "/etc/security/limits.d/quietcore.conf",
    ]


def test_what_leaves_the_inventory_goes_and_the_users_own_comes_back(machine, flash):
    own = machine["proc/cmdline"] = 'ro isolcpus=3 console=tty0 console=ttyS0 skew_tick=1 dyndbg="a b" -- single'
    first = flash(rt_profile="aggressive", rt_boot_extra_args=["nosmap"], rt_boot_remove_args=["console=tty0"])
    assert first == f'ro console=ttyS0 dyndbg="a b" {AGGRESSIVE} nosmap -- single'
    assert flash() == flash() == f'ro console=tty0 console=ttyS0 dyndbg="a b" {STANDARD} -- single'
    assert flash(**NO_ARGUMENTS) == own


def test_the_users_own_argument_stays_though_an_export_had_it_too(machine, flash):
    machine["proc/cmdline"] = "ro idle=poll"
    flash(rt_profile="aggressive")
    assert flash() == f"ro idle=poll {STANDARD}"


def test_a_change_to_the_line_since_the_export_stays(machine, flash):
    machine["proc/cmdline"] = "root=/dev/sda2 quiet"
    line = flash(rt_profile="aggressive", rt_boot_remove_args="quiet")
    machine["proc/cmdline"] = f"BOOT_IMAGE=/vmlinuz {line.replace('sda2', 'sda3')} rootwait quietcore.off"
    assert flash() == f"root=/dev/sda3 rootwait quiet {STANDARD}"


def test_an_image_whose_loader_kept_the_older_line_loses_that_lines_arguments(machine, flash):
    older = flash(rt_profile="aggressive")
    flash()
    machine["proc/cmdline"] = older
    assert flash() == f"root=UUID=1 ro quiet {STANDARD}"


@pytest.mark.parametrize("sign", ["etc/init.d/S95quietcore", "run/quietcore/fixed-irqs"])
@pytest.mark.parametrize(
    ("line", "own"),
    [
        (f"ro nohlt {AGGRESSIVE_IN_2_0_0} extra", "ro nohlt extra"),
        ("ro idle=poll processor.max_cstate=1 tsc=reliable -- single", "ro -- single"),
        ("ro idle=poll quiet", "ro idle=poll quiet"),
    ],
)
def test_an_image_without_a_record_loses_the_arguments_that_2_0_0_appended(
    rt, machine, plan, tmp_path, sign, line, own
):
    machine["proc/cmdline"] = line
    plan(rt.capture(), **NO_ARGUMENTS)
    assert texts(tmp_path)["cmdline"] == f"{line}\n"
    machine[sign] = ""
    assert f"your own kernel command line: {own}" in plan(rt.capture(), **NO_ARGUMENTS).text
    assert texts(tmp_path)["cmdline"] == f"{own}\n"


@pytest.mark.parametrize("text", ["", "[]", '{"format_version": 1, "lines": {"kernel command line": {"own": 1}}}'])
def test_a_damaged_record_is_named_and_nothing_is_written(rt, machine, plan, tmp_path, text):
    machine["etc/quietcore/export.json"] = text
    assert "/etc/quietcore/export.json is damaged" in plan(rt.capture()).error
    assert not texts(tmp_path)


def test_u_boots_variable_is_edited_within_its_limits_and_comes_back(rt, machine, flash, plan, tmp_path):
    own = 'setenv bootargs "console=${tty} ro mce=0"'
    set_u_boot(machine, own)
    assert "stop at its prompt" in plan(rt.capture(**U_BOOT), **U_BOOT, rt_boot_uboot_max_line=64).error
    assert b"private" not in subprocess.check_output(["gzip", "-dc", rt.folder / "node1/machine.tar.gz"])
    flash(**U_BOOT, rt_profile="aggressive")
    flash(**U_BOOT)
    assert texts(tmp_path)["u-boot.env"] == f'setargs=setenv bootargs "console=${{tty}} ro {STANDARD}"\n'
    flash(**U_BOOT, **NO_ARGUMENTS)
    assert texts(tmp_path)["u-boot.env"] == f"setargs={own}\n"


@pytest.mark.parametrize(
    "secret",
    [
        PASSWORD,
        'wifi.psk="hush one"',
        "netroot=iscsi:u:hush1:v:hush2@h::::t",
        "a.pw=hush1 a.pw=hush2",
        "cc: hush end_cc",
    ],
)
def test_the_host_gives_the_credentials_that_its_capture_masks(machine, flash, tmp_path, secret):
    machine["proc/cmdline"] = f"{secret} ro"
    set_u_boot(machine, own := f"setenv url http://u:hush3@h; setenv bootargs {PASSWORD}4 ro")
    variables = {**U_BOOT, "rt_boot_uboot_max_words": 30}
    assert flash(**variables, rt_profile="aggressive") == f"{secret} ro {AGGRESSIVE}"
    assert flash(**variables) == f"{secret} ro {STANDARD}"
    files = texts(tmp_path)
    assert files["u-boot.env"] == f"setargs={own} {STANDARD}\n"
    assert {name for name, text in files.items() if "hush" in text or MASK in text} == {"cmdline", "u-boot.env"}


@pytest.mark.parametrize(
    ("line", "variables", "result"),
    [
        ("ro", {}, f"ro {STANDARD}"),
        (f"{PASSWORD} ro", {"rt_boot_extra_args": [f"{PASSWORD}new"]}, f"ro {STANDARD} {PASSWORD}new"),
        (f"{PASSWORD} ro", {"rt_boot_remove_args": ["rd.iscsi.password"]}, f"ro {STANDARD}"),
        (f"{PASSWORD} ro", {"rt_boot_remove_args": [PASSWORD]}, f"ro {STANDARD}"),
    ],
)
def test_no_connection_is_made_where_no_credential_is_lacking(
    rt, machine, plan, tmp_path, monkeypatch, line, variables, result
):
    machine["proc/cmdline"] = line
    saved = rt.capture()
    monkeypatch.setattr(subprocess, "check_output", lambda *_argv, **_options: pytest.fail("the host was asked"))
    assert not plan(saved, **variables).error
    assert texts(tmp_path)["cmdline"] == f"{result}\n"


@pytest.mark.parametrize("why", ["cannot be asked", "no longer has the line"])
def test_a_credential_that_nobody_gives_is_refused_by_name(rt, machine, plan, tmp_path, monkeypatch, why):
    def unreachable(*_argv, **_options):
        raise UnreachableError("No route to host")

    machine["proc/cmdline"] = f"{PASSWORD} ro"
    saved = rt.capture()
    machine["proc/cmdline"] = f"{PASSWORD} rw"
    if why == "cannot be asked":
        monkeypatch.setattr(subprocess, "check_output", unreachable)
    error = plan(saved).error
    assert [part in error for part in ("rd.iscsi.password", why, "rt_boot_extra_args", "hush")] == [*[True] * 3, False]
    assert not texts(tmp_path)


def test_a_credential_that_an_export_removed_does_not_come_back_as_a_mask(rt, machine, flash, plan):
    machine["proc/cmdline"] = f"{PASSWORD} ro"
    flash(rt_boot_remove_args=["rd.iscsi.password"])
    assert "no longer has that argument" in plan(rt.capture()).error


def test_only_the_owner_can_read_an_export_or_its_drafts(rt, machine, plan, tmp_path, monkeypatch):
    def noting(change):
        def run(path, *more):
            if "/export/" in str(path).removeprefix(str(tmp_path)):
                drafts.append(stat.S_IMODE(os.stat(path).st_mode))
            change(path, *more)

        return run

    drafts = []
    saved = rt.capture()
    (folder := tmp_path / "export/node1").mkdir(parents=True)
    (folder / "cmdline").touch(0o644)
    monkeypatch.setattr(os, "chmod", noting(os.chmod))
    monkeypatch.setattr(os, "replace", noting(os.replace))
    assert not plan(saved).error
    assert set(drafts) == {0o600, 0o700}
    modes = {str(path.relative_to(folder)): path.stat().st_mode & 0o777 for path in folder.rglob("*") if path.is_file()}
    assert (modes.pop(SCRIPT), set(modes.values())) == (0o700, {0o600})


def test_an_argument_from_a_vault_stays_out_of_the_record_and_goes_with_the_inventory(flash, tmp_path, monkeypatch):
    monkeypatch.setattr(Session, "secrets", {"rt_boot_extra_args": ["board.serial=hush1234"]})
    for _export in range(2):
        line = flash(rt_boot_extra_args=["board.serial=hush1234"])
        assert line == f"root=UUID=1 ro quiet {STANDARD} board.serial=hush1234"
        assert [name for name, text in texts(tmp_path).items() if "hush" in text] == ["cmdline"]
    assert flash() == f"root=UUID=1 ro quiet {STANDARD}"
