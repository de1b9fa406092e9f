"""No secret reaches the output or a file of the controller, through the real ansible-vault and ansible-playbook."""

import base64
import json
import re
import subprocess
import sys
import tarfile

import pytest
from fake.machine import FakeMachine
from lab import plays

# Every secret is this mark and the name of its place.
MARK = "HUSHHUSH"
KERNEL_LINE = (
    f"rd.iscsi.password={MARK}iscsi netroot=iscsi:joe:{MARK}chap:ann:{MARK}reverse@192.0.2.1::::iqn.x"
    f" inst.ks=https://joe:{MARK}url@example.org/ks?token={MARK}query systemd.set_credential=a:{MARK}credential"
    f' inst.vncpassword="{MARK}first {MARK}second"'
)
# Runs the command here, so that the real ssh plugin does its own logging and its own transfer of files.
SSH = """#!/bin/sh
find "$ANSIBLE_LOCAL_TEMP" "$ANSIBLE_REMOTE_TEMP" -type f -exec cat {} + >> "$SEEN" 2> /dev/null
for command; do :; done
exec sh -c "$command"
"""
# Ansible deletes its temporary folder as it exits, so this copies it before each task and after the last.
WATCHER = """
import os, pathlib
from ansible.plugins.callback import CallbackBase

class CallbackModule(CallbackBase):
    CALLBACK_VERSION, CALLBACK_TYPE, CALLBACK_NAME = 2.0, "aggregate", "watcher"

    def v2_playbook_on_stats(self, *_arguments, **_options):
        with open(os.environ["SEEN"], "ab") as seen:
            for path in pathlib.Path(os.environ["ANSIBLE_LOCAL_TEMP"]).rglob("*"):
                seen.write(bytes(path) + b"\\n" + (path.read_bytes() if path.is_file() else b""))

    v2_playbook_on_task_start = v2_playbook_on_stats
"""


def leaks(content):
    """The places of the secrets in some bytes, also where they are in Base64, however that is aligned."""
    found = re.findall(rf"(?i).{{0,60}}{MARK}\w*".encode(), content) if MARK.lower().encode() in content.lower() else []
    forms = [base64.b64encode(b"-" * shift + MARK.encode())[(0, 2, 3)[shift] : -4] for shift in range(3)]
    return sorted({*found, *(form for form in forms if form in content)})


class Site:
    """A user's folder, with a vault, an inventory and one fake machine behind ssh."""

    def __init__(self, folder):
        self.folder = folder
        self.machine = FakeMachine(folder / "machine").create()
        self.write("password", "password")
        self.write("callbacks/watcher.py", WATCHER)
        self.write("ssh", SSH).chmod(0o755)
        self.write(
            "hosts.ini",
            f"[rt_hosts]\ngood\nbad\n[all:vars]\nansible_host=127.0.0.1\nansible_ssh_executable={folder}/ssh\n"
            f"ansible_ssh_transfer_method=piped\nansible_become=false\nansible_python_interpreter={sys.executable}\n"
            f"rt_fixture_root={self.machine.root}\nrt_max_latency_us=70\nrt_verify_duration=1\n",
        )

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def vault(self, *arguments):
        argv = ["ansible-vault", *arguments, "--vault-password-file=password"]
        done = subprocess.run(
            argv, cwd=self.folder, env=plays.environment(), stdin=subprocess.DEVNULL, capture_output=True, check=True
        )
        return done.stdout.decode()

    def inline(self, *texts):
        """Each text as a !vault value on one line."""
        blocks = self.vault("encrypt_string", *texts).split("!vault |")[1:]
        return ["!vault " + json.dumps("\n".join(block.split())) for block in blocks]

    def play(self, playbook, *arguments, pipelining=True, **variables):
        """Run a playbook, and fail if its output, a temporary file or a report holds a secret."""
        seen = self.write("seen", "")
        environment = {
            "SEEN": str(seen),
            "ANSIBLE_LOCAL_TEMP": str(self.folder / "local"),
            "ANSIBLE_REMOTE_TEMP": str(self.folder / "remote"),
            "ANSIBLE_CALLBACK_PLUGINS": str(self.folder / "callbacks"),
            "ANSIBLE_PIPELINING": str(pipelining),
        }
        options = ("--diff", "-vvv", "--vault-password-file=password", *arguments)
        played = plays.play(playbook, "hosts.ini", *options, cwd=self.folder, env=environment, **variables)
        places = {"output": played.output.encode(), "temporary files": seen.read_bytes(), **dict(self.reports())}
        assert {place: found for place, content in places.items() if (found := leaks(content))} == {}
        assert b"/quietcore/" in places["temporary files"] or playbook == "report"
        assert pipelining or b"reply_key" in places["temporary files"]
        return played

    def reports(self):
        for path in (*self.folder.glob("rt-reports/**/*"), *self.machine.root.glob("metrics/*")):
            if path.name.endswith(".tar.gz"):
                with tarfile.open(path) as archive:
                    for member in filter(tarfile.TarInfo.isfile, archive):
                        yield f"{path.name}:{member.name}", archive.extractfile(member).read()
            elif path.is_file():
                yield str(path.relative_to(self.folder)), path.read_bytes()

    def statuses(self):
        hosts = json.loads((self.folder / "rt-reports/summary.json").read_text())["hosts"]
        return [host["status"] for host in hosts.values()]


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


def test_the_search_finds_a_secret_in_base64():
    assert all(leaks(base64.b64encode(f"{'x' * shift}{MARK}a".encode())) for shift in range(6))


def test_no_playbook_and_no_role_lets_a_secret_out(site):
    machine = site.machine
    places = ("inline", "named", "token", "refused", "parameter", "seed", "encoded")
    inline, named, token, refused, parameter, seed, encoded = site.inline(*(MARK + place for place in places))
    site.write(
        "host_vars/good/vars.yml",
        f"rt_isolated_cpus: 5-7\nrt_prometheus_dir: /metrics\nrt_kernel_pro_token: {token}\n"
        f"named: {named}\nencoded: {encoded}\nvault_plain: {MARK}plain\n"
        f"rt_boot_extra_args: [{inline}, 'a=x{{{{ named }}}}', 'b={{{{ in_file }}}}', 'c={{{{ vault_plain }}}}',"
        f" 'd={{{{ encoded | b64encode }}}}', 'wifi.psk={MARK}inventory']\n",
    )
    site.write("host_vars/good/locked.yml", f"in_file: {MARK}file\nrt_sysctl: {{kernel.domainname: {MARK}knob}}\n")
    site.write("host_vars/bad.yml", f"rt_isolated_cpus: {refused}\n")
    site.vault("encrypt", "host_vars/good/locked.yml")
    machine["proc/sys/kernel/domainname"] = "(none)"
    machine["proc/sys/kernel/core_pattern"] = "core"
    machine["etc/sysctl.d/50-crash.conf"] = f"kernel.core_pattern=|upload https://ci:{MARK}other@example.org"
    machine["etc/default/grub"] += f"\nGRUB_CMDLINE_LINUX='{KERNEL_LINE}'"
    machine["etc/fstab"] += f"\n//nas/x /mnt/x cifs password={MARK}fstab 0 0"
    machine["proc/cmdline"] += f" {KERNEL_LINE}"
    machine.update(cyclictest={"stderr": f"WARN: {MARK}file on {KERNEL_LINE}"})
    (machine.root / "metrics").mkdir()

    assert "b=******** c=******** d=******** wifi.psk=********" in site.play("plan")
    assert site.statuses()[1] == "failed"
    site.play("verify", "--limit=good")
    site.play("tune", pipelining=False)
    assert site.statuses() == ["pending", "failed"]
    assert machine["proc/sys/kernel/domainname"] == f"{MARK}knob"
    machine.boot()
    for place in ("iscsi", "second", "inline", "named", "file", "plain", "inventory"):
        assert MARK + place in machine["proc/cmdline"]
    for playbook in ("site", "audit", "capture", "report"):
        assert site.play(playbook, "--limit=good").status == 0
    assert "rd.iscsi.password=********" in (site.folder / "rt-reports/report.html").read_text()
    assert b"rd.iscsi.password=********" in dict(site.reports())["machine.tar.gz:proc/cmdline"]

    untuned = FakeMachine(site.folder / "untuned").create()
    untuned["proc/cmdline"] = KERNEL_LINE
    # rt_verify passes only if it has the value that rt_scheduler was given, and must still hide that.
    roles = (
        f"[{{role: quietcore.linux.rt_scheduler, rt_sysctl: {{kernel.domainname: {parameter}}},"
        f" rt_domains: [{{name: vm, cpus: 6-7, state: unmanaged, user_data: {seed}}}]}}, quietcore.linux.rt_verify]"
    )
    site.write(
        "own.yml",
        f"- hosts: good\n  gather_facts: false\n  roles: {roles}\n"
        f"  tasks: [quietcore.linux.rt_facts: {{sysroot: {untuned.root}}}]\n",
    )
    assert (site.play("own.yml").status, machine["proc/sys/kernel/domainname"]) == (0, f"{MARK}parameter")
    site.play("revert", "--limit=good", rt_revert_confirm=True)
    assert (MARK + "iscsi" in machine.default_line(), MARK + "inline" in machine.default_line()) == (True, False)
