"""A capture holds all that a plan reads, and nothing more of other people's files and of secrets."""

import json
import shlex
import shutil
import subprocess
from fnmatch import fnmatchcase
from pathlib import PurePath

import pytest
from ansible_collections.quietcore.linux.plugins.module_utils._machine import apparmor
from ansible_collections.quietcore.linux.plugins.plugin_utils._capture import latest, scripts
from ansible_collections.quietcore.linux.plugins.plugin_utils._steps.session import sysroot
from ansible_collections.quietcore.linux.plugins.plugin_utils._steps.session.session import Session
from fake import libvirt, sriov
from fake.captures import as_image, contents
from fake.machine import CPU

realtime = pytest.mark.parametrize("machine", [{"realtime": True}], indirect=True)
NETWORK = "<network><name>vfs</name><title>hush</title><forward mode='hostdev'><pf dev='fh0'/></forward></network>"
# What describes a machine, and is left out on purpose. The manual says so.
LEFT_OUT = (
    # The boot loader.
    *(
        "/boot/*",
        "/efi/*",
        "/extlinux/*",
        "/etc/kernel/cmdline",
        "/etc/default/*",
        "/etc/tuned/*",
        "/run/ostree-booted",
    ),
    # The kubelet's configuration and state.
    *("/etc/kubernetes/*", "/var/lib/kubelet/*"),
    # The administrator's own scripts and rules.
    *("/etc/*cron*", "/var/spool/cron/*", "/etc/rc.*", "/etc/init.d/*", "/etc/libvirt/hooks/*", "/etc/sysconfig/*"),
    *("/etc/[Nn]et*", "/etc/systemd/network/*", "/etc/systemd/system/[*].service*", "*/cpupower.service"),
    *("/etc/sysfs.*", "/etc/tmpfiles.d/*", "/etc/udev/*", "/etc/modprobe.d/*"),
    # Our engine, and what it has stored, but for the guests' places.
    *("/usr/local/lib/quietcore", "/var/lib/quietcore/*", "/etc/quietcore/[!d]*.json"),
    # Whether the reader runs in a container.
    *("/.dockerenv", "/run/.containerenv", "/run/systemd/container", "/proc/1/environ", "/proc/self/*"),
)


def with_vault(monkeypatch, **secrets):
    monkeypatch.setattr(Session, "secrets", secrets)


def leaks(rt, *secrets):
    texts = {
        **contents(rt.folder / "node1/machine.tar.gz"),
        "record": (rt.folder / "node1" / latest.RECORD).read_text(),
    }
    return [name for name, text in texts.items() if any(one in text for one in secrets)]


@pytest.mark.parametrize("machine", [{"cpus": 16, "threads": 2, "nodes": 2}], indirect=True)
def test_the_script_looks_for_every_file_that_describes_a_machine(rt, virt, machine, monkeypatch):
    sriov.add_port(machine, node=1)
    machine.add_device("net/lan7", "igb")
    machine["etc/libvirt/qemu/du.xml"] = libvirt.xml("du")
    machine["etc/libvirt/qemu/networks/vfs.xml"] = NETWORK
    machine[f"{CPU}/cpu0/cpu_capacity"] = 1024
    machine[f"{CPU}/cpu0/cache/index3/level"], machine[f"{CPU}/cpu0/cache/index3/id"] = 3, 0
    machine.add_unit("systemd-oomd.service")
    path = rt.capture()
    manifest = json.loads(contents(path)["capture.json"])
    looked = [pattern for _what, pattern in manifest["looked"]]
    read = set()
    for method in ("read_bytes", "lines", "exists", "glob", "is_link"):
        real = getattr(sysroot.CheckedDump, method)
        monkeypatch.setattr(
            sysroot.CheckedDump, method, lambda host, path, *more, real=real: read.add(path) or real(host, path, *more)
        )
    asked = Session.wanted_description
    monkeypatch.setattr(
        Session, "wanted_description", lambda one: {**asked(one), "cache_levels": [3], "pci_devices": True}
    )
    described = []
    describe = sysroot.describe_dump
    monkeypatch.setattr(sysroot, "describe_dump", lambda *given: described.append(describe(*given)) or described[-1])
    for copy in (path, str(machine.root)):
        assert not rt.step("plan", rt_sysroot=copy).error
    # A folder is there if it holds a file, and a NIC's own folder is reached by its link.
    held = {
        str(above)
        for one in (*looked, *(f"/{name}" for name in contents(path)))
        for above in (one, *PurePath(one).parents)
    }
    looked += ["/sys/devices/pci*/numa_node"]
    missed = {one for one in read - held if not any(fnmatchcase(one, pattern) for pattern in (*looked, *LEFT_OUT))}
    assert not missed, " ".join(sorted(missed))
    captured, whole = described
    assert captured["virtualisation"]["networks"]["vfs"]["ports"] == ["fh0"]
    for part in ("virtualisation", "interfaces", "movable_interrupts", "isolated_so_far"):
        assert captured[part] == whole[part]
    assert {**captured["machine"], "captured": ""} == whole["machine"]


def test_of_other_peoples_files_it_holds_only_the_lines_that_we_need(rt, virt, machine):
    machine["etc/sysctl.d/zz.conf"] = "# hush\nkernel.core_pattern=|upload hush\nnet.x_key = hush\nkernel.watchdog = 1"
    machine["usr/lib/sysctl.d/50-x.conf"] = "kernel.hostname = hush\nkernel.*_watchdog = 1"
    machine[apparmor.SHIPPED_RULES[1:]] = "  /srv/hush r,\n  owner / rw, # hush"
    machine["etc/os-release"] = 'ID=debian\nVERSION_ID="12"\nBUILD_URL=hush'
    machine["etc/selinux/config"] = "# hush\nSELINUX=disabled"
    machine["etc/libvirt/qemu/networks/vfs.xml"] = NETWORK
    machine.add_unit("libvirtd.socket", "[Socket]\nEnvironment=hush")
    rt.variables["rt_domains"] = [{"name": "du", "cpus": "6-7", "xml": libvirt.xml("du")}]
    rt.settle()
    stored = json.loads(machine["etc/quietcore/domain.json"])
    next(one for one in stored["settings"] if one["kind"] == "domain")["options"]["source"]["image"] = "/hush.qcow2"
    machine["etc/quietcore/domain.json"] = json.dumps(stored)
    files = contents(path := rt.capture())
    assert leaks(rt, "hush") == []
    assert files["usr/lib/sysctl.d/50-x.conf"] == "\nkernel.*_watchdog = 1\n"
    assert apparmor.rules_in(files[apparmor.SHIPPED_RULES[1:]]) == [apparmor.SIZE_HUGE_MEMFD]
    ran = rt.step("plan", rt_sysroot=path)
    assert (ran.error, "/etc/sysctl.d/zz.conf:4 sets kernel.watchdog to 1" in ran.text) == ("", True)
    assert rt.report("plan")["domains"]["du"]["cpus"] == [6, 7]


def test_credentials_in_u_boots_variables_are_masked(rt, machine):
    environment = "setargs=setenv bootargs rd.iscsi.password=hush1 a=\\${wifi_password} ro\nwifi_password=hush2"
    machine["stubs/fw_printenv"] = f'#!/bin/sh\necho "{environment}"'
    (machine.root / "stubs/fw_printenv").chmod(0o755)
    files = contents(rt.capture(rt_boot_uboot_variable="setargs"))
    assert (leaks(rt, "hush"), "rd.iscsi.password=******** a=" in files["u-boot-env.txt"]) == ([], True)


@realtime
@pytest.mark.parametrize("name", ["rd.iscsi.password", "site"])
def test_a_masked_argument_is_still_compared(rt, machine, monkeypatch, name):
    rt.settle(rt_boot_extra_args=f"{name}=hush1")
    as_image(machine)
    machine["proc/cmdline"] = f"url=https://ci:hush2@example.org {machine['proc/cmdline']}"
    with_vault(monkeypatch, **({"rt_boot_extra_args": ["hush1"]} if name == "site" else {}))
    path = rt.capture()
    assert (leaks(rt, "hush"), f"{name}=********" in contents(path)["proc/cmdline"]) == ([], True)
    assert not rt.step("audit", rt_sysroot=path).error
    assert "boot arguments" in rt.step("audit", rt_sysroot=path, rt_boot_extra_args=f"{name}=other").error
    assert (rt.folder / "node1" / latest.RECORD).stat().st_mode & 0o077 == 0


def test_a_list_of_cpus_from_an_encrypted_file_stays_on_the_command_line(rt, machine, monkeypatch):
    machine["proc/cmdline"] = "isolcpus=4,6-7 pin=271828"
    with_vault(monkeypatch, rt_isolated_cpus=["4,6-7"], rt_boot_extra_args=["271828"])
    assert contents(rt.capture())["proc/cmdline"] == "isolcpus=4,6-7 pin=********\n"


@realtime
@pytest.mark.parametrize("secret", ["hush-hush", "q7"])
def test_a_vaulted_knob_is_not_in_it_and_is_still_compared(rt, machine, monkeypatch, secret):
    machine["proc/sys/kernel/domainname"] = machine["sys/devices/thing/word"] = "none"
    machine.link("sys/class/thing", "sys/devices/thing")
    rt.settle(rt_sysctl={"kernel.domainname": secret}, rt_sysfs={"/sys/class/th*/word": secret})
    as_image(machine)
    machine["etc/sysctl.d/own.conf"] = f"kernel.domainname = {secret}"
    with_vault(monkeypatch, rt_sysctl=[secret], rt_sysfs=[secret])
    path = rt.capture()
    assert (leaks(rt, secret), rt.step("audit", rt_sysroot=path).error) == ([], "")
    assert "kernel.domainname" in rt.step("audit", rt_sysroot=path, rt_sysctl={"kernel.domainname": "new"}).error
    machine["sys/devices/thing/word"] = "former-secret"
    assert "/word" in rt.step("audit", rt_sysroot=rt.capture()).error
    assert leaks(rt, "former-secret") == []


@pytest.mark.parametrize("shell", [["dash"], ["bash", "--posix"], ["busybox", "sh"]], ids=lambda shell: shell[0])
def test_every_shell_captures_the_same_in_commands_that_dropbear_takes(rt, machine, monkeypatch, shell):
    if not shutil.which(shell[0]):
        pytest.skip(f"needs {shell[0]}")
    knobs = {f'/sys/kernel/it\'s knob {number:03}/"$value"': 1 for number in range(150)}
    for path in knobs:
        machine[path[1:]] = 1
    rt.variables.update(rt_sysfs=knobs, rt_boot_uboot_variable="setargs")
    expected = contents(rt.capture())
    ran = []
    run = subprocess.check_output
    monkeypatch.setattr(
        subprocess, "check_output", lambda argv, **more: ran.append(argv[2]) or run([*shell, *argv[1:]], **more)
    )
    found = contents(rt.capture())
    assert {name for name in {*found, *expected} if found.get(name) != expected.get(name)} <= {
        "captured",
        "capture.json",
    }
    assert [found[path[1:]] for path in knobs] == ["1\n"] * 150
    # As Ansible sends it with become.
    sent = [f"/bin/sh -c {shlex.quote(f'sudo -H -S -n -u root /bin/sh -c {shlex.quote(one)}')}" for one in ran]
    assert (max(map(len, sent)) < 8800, max(map(scripts.sent_length, ran)) <= scripts.LONGEST_COMMAND) == (
        True,
        True,
    )
