"""The machine in which faults are planted, its guest, and the two tools that look for them."""

import json
import shlex
from contextlib import redirect_stdout
from pathlib import Path

from lab import plays, vms

from .faults import ISOLATED, LIMIT_US

HOST, GUEST = "causes", "causes-guest"
GUEST_CPU = 1
FILES = Path(__file__).parent / "files"
DISTURB = "/usr/local/lib/disturb.py"
SECONDS, PRIORITY, INTERVAL_US = 6, 95, 1999
VARIABLES = {
    "ansible_python_interpreter": "/usr/bin/python3",
    "rt_max_latency_us": LIMIT_US,
    "rt_verify_require_tuning": False,
    "rt_verify_duration": SECONDS,
    "rt_verify_priority": PRIORITY,
    "rt_verify_interval_us": INTERVAL_US,
}


def _printed(name):
    return f"printf %s {shlex.quote((FILES / name).read_text())}"


def _make_ready(host, proof="true"):
    vms.sh(host, f"systemctl is-system-running --wait || true; {_printed('disturb.py')} > {DISTURB}; {proof}")


def enter(stage):
    """Bring the machine to a fault's stage. They come in the order rt, guest, ordinary."""
    if stage == "ordinary":
        vms.sh(HOST, "virsh destroy guest || true; grub-reboot '1>2'")
        vms.reboot(HOST)
    _make_ready(HOST, f"test {'!' * (stage == 'ordinary')} -e /sys/kernel/realtime")
    # Otherwise each login starts and stops a user manager, which takes seconds.
    vms.sh(HOST, "loginctl enable-linger lab")
    if stage == "guest":
        disk = "qemu-img create -q -f qcow2 -F raw -b /dev/vdb /var/lib/libvirt/images/guest.qcow2"
        define = f"{_printed('guest.xml')} | virsh define /dev/stdin"
        vms.sh(HOST, f"systemctl start libvirtd virtlogd.socket; {disk}; {define}; virsh start guest")
        vms.wait_for_ssh(GUEST)
        _make_ready(GUEST)


def tells_senders():
    """Return whether the kernel can trace who sent an IPI, as it can from Linux 6.4."""
    return bool(vms.sh(HOST, "grep ipi:ipi_send_cpu /sys/kernel/tracing/available_events || true"))


def _measured(drawn):
    """Return the host to measure for a fault, and its CPUs."""
    return (GUEST, str(GUEST_CPU)) if drawn.fault.stage == "guest" else (HOST, ",".join(map(str, ISOLATED)))


def verify(drawn, folder):
    """Run the playbook `verify`, and return its run as latency.json has it."""
    host, cpus = _measured(drawn)
    inventory = {"rt_hosts": {"hosts": {HOST: {}}}}
    if host == GUEST:
        domain = {"name": "guest", "host": GUEST, "cpus": list(ISOLATED)}
        hypervisor = {"rt_isolated_cpus": list(ISOLATED), "rt_domains": [domain]}
        inventory = {"rt_hypervisors": {"hosts": {HOST: hypervisor}}, "rt_guests": {"hosts": {GUEST: {}}}}
    (folder / "hosts.json").write_text(json.dumps({"all": {"vars": VARIABLES}, **inventory}))
    # The play is meant to fail, and its output is kept in the folder.
    with redirect_stdout(None):
        plays.play(
            "verify", folder / "hosts.json", "--limit", host, cwd=folder, rt_report_dir=folder, rt_verify_cpus=cpus
        )
    report = folder / host / "latency.json"
    runs = json.loads(report.read_text())["runs"] if report.exists() else []
    assert runs, f"verify measured nothing: see {folder / 'plays.log'}"
    return runs[0]


def rtla(drawn, folder):
    """Return what `rtla timerlat` prints at the first wake-up over the limit."""
    host, cpus = _measured(drawn)
    like_ours = f"-c {cpus} -P f:{PRIORITY} -p {INTERVAL_US} -d {2 * SECONDS}s"
    # --auto would stop at a late interrupt already, and then prints only a part of the analysis.
    output = vms.sh(host, f"rtla timerlat top -q {like_ours} --thread {LIMIT_US} --stack {LIMIT_US} 2>&1 || true")
    (folder / "rtla.txt").write_text(output)
    # The ordinary kernel has no timerlat tracer.
    assert "Timer Latency" in output or drawn.fault.stage == "ordinary", f"rtla did not run: see {folder}/rtla.txt"
    return output
