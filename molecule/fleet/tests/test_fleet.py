"""Audit, revert, power cuts and TuneD on a real kernel. The tests run in order."""

import json
import subprocess
import time
from pathlib import Path

from lab import plays, probes, vms
from lab.places import RUN

INVENTORY = Path(__file__).parents[1] / "inventory"
NIC = "0000:00:03.0"
LINK_UP = f"ip link set $(ls /sys/bus/pci/devices/{NIC}/net) up"
found = {}


def run(playbook, *arguments, **options):
    return plays.play(playbook, INVENTORY, *arguments, **options)


def sh(script):
    return vms.sh("fleet", script)


def pins():
    """The CPUs of queues 0 and 1, and the priority of queue 1's thread."""
    return sh(
        """for queue in 0 1; do irq=$(awk "/rxtx-$queue/ {print \\$1 + 0}" /proc/interrupts)
        cat /proc/irq/$irq/smp_affinity_list; done
        ps -o rtprio= -p $(pgrep ^irq/$irq-)"""
    ).split()


def wait_for_pins():
    deadline = time.monotonic() + 120
    while (actual := pins())[1:] != ["3", "60"] or not probes.cpus(actual[0]) <= {0, 1}:
        assert time.monotonic() < deadline, actual
        time.sleep(3)


def drifting():
    settings = json.loads((RUN / "rt-reports/fleet/audit.json").read_text())["settings"]
    return {row["target"] for row in settings if row["state"] in ("drift", "pending")}


def test_audit_of_an_untuned_host_fails_and_changes_nothing():
    # The image was built without flushing packages, which no real machine does, and a power cut would show.
    sh("sed -i /force-unsafe-io/d /etc/dpkg/dpkg.cfg.d/*")
    found["before"] = probes.snapshot("fleet")
    assert (run("audit").status, "swap" in drifting()) == (2, True)
    assert probes.snapshot("fleet") == found["before"]


def test_a_pin_arrives_with_a_late_link():
    assert run("tune", rt_allow_reboot=True).status == 0
    probes.assert_tuned("fleet")
    sh(LINK_UP)
    wait_for_pins()
    assert run("audit").status == 0


def test_swap_that_comes_soon_after_the_boot_goes_again():
    sh("swapon /dev/vda2")
    has_ended = "! grep -q vda2 /proc/swaps && [ $(systemctl is-active quietcore-devices.service) = inactive ]"
    vms.wait_for_ssh("fleet", has_ended, seconds=120)


def test_drift_is_named_and_mended():
    sh(
        """systemctl stop irqbalance
        echo 2 > /proc/irq/$(awk '/virtio.-input[.]0/ {print $1 + 0}' /proc/interrupts)/smp_affinity_list
        echo 1 > /proc/sys/kernel/timer_migration
        chrt --other --pid 0 $(pgrep -x ksoftirqd/2)
        sed -i s/skew_tick=1// /etc/default/grub.d/zz-quietcore-arguments.cfg"""
    )
    assert run("audit").status == 2
    assert drifting() == {"interrupts", "kernel.timer_migration", "ksoftirqd", "grub boot arguments"}
    assert run("tune").status == 0
    sh("systemctl start irqbalance")
    assert run("audit").status == 0


def test_pins_survive_rebinding_the_driver_with_irqbalance_running():
    sh(f"cd /sys/bus/pci/drivers/vmxnet3; echo {NIC} > unbind; echo {NIC} > bind; {LINK_UP}")
    wait_for_pins()
    time.sleep(25)
    assert (pins()[1:], sh("systemctl is-active irqbalance")) == (["3", "60"], "active")


def test_revert_and_a_reboot_give_back_the_first_machine():
    played = run("revert", rt_revert_confirm=True, rt_allow_reboot=True)
    assert (played.status, "kept" in played) == (0, False)
    assert probes.snapshot("fleet") ^ found["before"] == set()


def test_after_a_power_cut_in_mid_apply_it_boots_and_tune_and_revert_finish():
    argv = plays.command("tune", INVENTORY, rt_kernel_install=False)
    with subprocess.Popen(
        argv, cwd=RUN, env=plays.environment(), stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL
    ) as tune:
        sh("timeout 600 sh -c 'until [ -e /boot/grub/grub.cfg.new ]; do sleep 0.2; done'")
        vms.cut_power("fleet")
        assert tune.wait(600) != 0
    vms.start("fleet")
    assert "boot.json" in sh("ls /var/lib/quietcore")
    assert run("tune", rt_kernel_install=False).status == 0
    assert "isolcpus" in sh("cat /boot/grub/grub.cfg")
    assert run("revert", rt_revert_confirm=True, rt_allow_reboot=True).status == 0
    assert probes.snapshot("fleet") ^ found["before"] == set()


def test_the_real_tuned_is_refused_replaced_and_given_back():
    sh(
        "echo isolated_cores=3 >> /etc/tuned/realtime-variables.conf; "
        "systemctl enable --now tuned; tuned-adm profile realtime"
    )
    played = run("tune", "--tags", "rt_scheduler")
    assert (played.status, "rt_tuned=replace" in played) == (2, True)
    assert run("audit").status == 2
    assert "TuneD" in drifting()
    assert run("tune", "--tags", "rt_scheduler", rt_tuned="replace").status == 0
    assert "No current active profile" in sh("tuned-adm active || true")
    assert run("revert", rt_revert_confirm=True).status == 0
    assert sh("tuned-adm active") == "Current active profile: realtime"
