"""Hardware, disks and security policies that servers have, and a plain fake machine does not."""

import errno
import os
from types import SimpleNamespace

import pytest
from ansible_collections.quietcore.linux.plugins.module_utils._errors import RtError
from ansible_collections.quietcore.linux.plugins.module_utils._machine.host import Host
from fake import network
from fake.machine import CPU, IRQBALANCE, IRQS, ORDINARY

realtime = pytest.mark.parametrize("machine", [{"realtime": True}], indirect=True)
PIN = [{"device": "lan7", "queue": 1, "cpus": 6}]
ENGINE, SPARE = "usr/local/lib/quietcore/engine.pyz", "var/lib/quietcore/engine.pyz"
THROTTLING = "proc/sys/kernel/sched_rt_runtime_us"


def irqs_on(machine, cpus):
    paths = machine.root.glob("proc/irq/*/smp_affinity_list")
    return sorted(int(path.parent.name) for path in paths if path.read_text().strip() == cpus)


@pytest.mark.parametrize(
    ("group", "key", "listed"),
    [
        *(("coalesce", f"{way}-frames-{end}", f"{way}-frame-{end}") for way in ("rx", "tx") for end in ("low", "high")),
        ("coalesce", "rx-frames-high", "rx-frames-high"),
        ("offloads", "rx-lro", "large-receive-offload"),
    ],
)
def test_a_key_that_ethtool_lists_by_another_name_is_set(rt, machine, monkeypatch, group, key, listed):
    network.add_interface(machine, "eth2")
    old, new = ("0", "1") if group == "coalesce" else ("on", "off")
    run = Host.run

    def with_that_line(host, *argv, **options):
        done = run(host, *argv, **options)
        done.stdout += f"\n{listed}: {machine.state['eth2'].get(key, old)}" * argv[1].startswith("--show")
        return done

    monkeypatch.setattr(Host, "run", with_that_line)
    ran = rt.tune("network", rt_network_interfaces=[{"name": "eth2", group: {key: new}}], rt_allow_disruption=True)
    assert (machine.state["eth2"][key], ran.state(key)) == (new, "ok")


@pytest.mark.parametrize(("wanted", "state"), [(False, "ok"), (True, "unsupported")])
def test_energy_saving_is_off_on_a_nic_that_has_none(rt, machine, monkeypatch, wanted, state):
    network.add_interface(machine, "eth2")
    run = Host.run

    def without_eee(host, *argv, **options):
        done = run(host, *argv, **options)
        done.stdout = done.stdout.replace("EEE status: enabled - active", "EEE status: not supported")
        return done

    monkeypatch.setattr(Host, "run", without_eee)
    assert rt.tune("network", rt_network_interfaces=[{"name": "eth2", "eee": wanted}]).state("eee") == state


@pytest.mark.parametrize("machine", [{"nodes": 2}], indirect=True)
@pytest.mark.parametrize(
    ("node", "device", "queue", "vector"),
    [(0, "eth0", 0, 1), (0, "eth0", 1, 2), (0, "eth1", 0, 9), (1, "eth0", 0, 5), (1, "eth0", 4, 1), (1, "eth1", 1, 14)],
)
def test_a_queue_of_mlx4_has_the_vector_of_its_cpu_and_port(rt, machine, node, device, queue, vector):
    card = "sys/devices/pci0000:00/0000:04:00.0"
    names = {100: "mlx4-async@pci:0000:04:00.0", **{100 + one: f"mlx4-{one}@0000:04:00.0" for one in range(1, 17)}}
    machine.set_irqs(names)
    machine[f"{card}/numa_node"] = node
    for number in names:
        machine[f"{card}/msi_irqs/{number}"] = "msix"
    for port in (0, 1):
        machine[f"{card}/net/eth{port}/dev_port"] = port
        machine.link(f"{card}/net/eth{port}/device", card)
        machine.link(f"sys/class/net/eth{port}", f"{card}/net/eth{port}")
    rt.tune("irq", rt_irq_pins=[{"device": device, "queue": queue, "cpus": 6}])
    assert irqs_on(machine, "6") == [100 + vector]


def test_an_interrupt_whose_chip_has_no_affinity_is_listed_and_fails_only_a_pin(rt):
    rt.refused["/proc/irq/62/smp_affinity_list"] = errno.EINVAL
    assert "IRQ 62 (lan7-rx-1) on CPU 0-7" in rt.settle(rt_isolation="affinity").text
    assert not rt.step("audit").error
    assert "conflict: interrupts of lan7 queue 1: cannot move" in rt.tune(rt_irq_pins=PIN).text


@pytest.mark.parametrize("good_writes", [0, 1])
def test_a_boot_that_cannot_record_originals_still_sets_every_mask(rt, machine, monkeypatch, capsys, good_writes):
    rt.settle(rt_irq_pins=PIN)
    machine.boot()
    machine.set_irqs({**IRQS, 81: "new", 82: "lan7-tx-1"})
    room = iter([True] * good_writes)

    def on_a_full_disk(write, error):
        def failing(host, path, *more, **options):
            if path.startswith("/var/lib/") and not next(room, False):
                raise error
            write(host, path, *more, **options)

        return failing

    with monkeypatch.context() as patch:
        patch.setattr(Host, "replace", on_a_full_disk(Host.replace, RtError("No space left on device")))
        patch.setattr(Host, "append", on_a_full_disk(Host.append, OSError(errno.ENOSPC, "No space left on device")))
        rt.boot_run()
    assert (irqs_on(machine, "0-4"), irqs_on(machine, "6")) == ([24, 52, 61, 70, 71, 81], [62, 82])
    assert "are not recorded" in capsys.readouterr().err


def test_throttling_stays_on_when_the_ordinary_kernel_is_booted(rt, machine):
    rt.settle()
    assert machine[THROTTLING] == "-1"
    assert not [path for path in machine.root.glob("etc/sysctl.d/*") if "sched_rt_runtime_us" in path.read_text()]
    machine.boot()
    machine["proc/sys/kernel/osrelease"], machine["proc/sys/kernel/version"] = ORDINARY, "#1 SMP PREEMPT_DYNAMIC"
    rt.boot_run()
    assert (machine[THROTTLING], machine["proc/sys/kernel/watchdog"]) == ("950000", "0")


def test_a_sysctl_file_that_would_bring_throttling_back_is_named(rt, machine):
    machine["etc/sysctl.d/10-rt.conf"] = "kernel.sched_rt_runtime_us = 980000"
    assert "/etc/sysctl.d/10-rt.conf:1 also sets kernel.sched_rt_runtime_us" in rt.tune().text


@pytest.fixture
def close_usr_local(machine, monkeypatch):
    """Makes /usr/local a read-only file system, until it is called with False."""
    statvfs, access, remove = os.statvfs, os.access, Host.remove
    closed = SimpleNamespace(now=False)

    def is_closed(path):
        return closed.now and str(path).startswith(f"{machine.root}/usr/local")

    def flagged(path):
        found = statvfs(path)
        return os.statvfs_result((*found[:8], found.f_flag | os.ST_RDONLY * is_closed(path), found.f_namemax))

    def refusing(host, path):
        if is_closed(host.path(path)):
            raise OSError(errno.EROFS, os.strerror(errno.EROFS))
        remove(host, path)

    monkeypatch.setattr(os, "statvfs", flagged)
    monkeypatch.setattr(
        os, "access", lambda path, mode: access(path, mode) and not (mode & os.W_OK and is_closed(path))
    )
    monkeypatch.setattr(Host, "remove", refusing)
    return lambda now=True: setattr(closed, "now", now)


@realtime
def test_the_engine_goes_to_var_where_usr_local_is_read_only(rt, machine, close_usr_local):
    before = machine.snapshot("proc", "sys")
    close_usr_local()
    rt.settle(rt_irq_pins=PIN)
    assert (SPARE in machine, "usr/local/lib/quietcore" in machine) == (True, False)
    assert f"/{SPARE} boot" in machine["etc/systemd/system/quietcore.service"]
    assert "--banirq=62" in machine["etc/default/irqbalance"]
    close_usr_local(False)
    assert (rt.tune().requests, rt.step("audit").error) == (["survey"], "")
    rt.revert()
    assert machine.snapshot("proc", "sys") == before


def test_an_engine_in_a_read_only_folder_is_used_until_it_is_outdated(rt, machine, close_usr_local):
    rt.settle(rt_irq_pins=PIN)
    close_usr_local()
    assert (rt.tune().changed, SPARE in machine) == (False, False)
    machine[ENGINE] = "an older quietcore/_engine/program.py"
    assert f"kept: /{ENGINE}: nothing uses it any more" in rt.tune().text
    assert f"/{SPARE} boot" in machine["etc/systemd/system/quietcore.service"]
    assert (rt.tune().changed, rt.step("audit").error) == (False, "")


def test_under_selinux_irqbalance_gets_the_pinned_numbers_and_no_script(rt, machine):
    machine["sys/fs/selinux/enforce"] = 1
    theirs = machine["etc/default/irqbalance"] = 'IRQBALANCE_ARGS="--deepestcache=1"'
    rt.settle(rt_irq_pins=PIN)
    assert 'IRQBALANCE_ARGS="--deepestcache=1 --banirq=62"' in machine["etc/default/irqbalance"]
    assert "usr/local/lib/quietcore/irqbalance-policy" not in machine
    machine.set_irqs({74: "lan7-rx-0", 75: "lan7-rx-1"})
    restarts = len(machine.calls("systemctl try-restart -- irqbalance"))
    rt.event()
    assert 'IRQBALANCE_ARGS="--deepestcache=1 --banirq=75"' in machine["etc/default/irqbalance"]
    assert len(machine.calls("systemctl try-restart -- irqbalance")) > restarts
    rt.reboot()
    assert ("--banirq=62" in machine["etc/default/irqbalance"], rt.tune().changed) == (True, False)
    rt.revert()
    assert machine["etc/default/irqbalance"] == theirs


def test_an_irqbalance_that_cannot_be_told_of_pins_is_a_conflict(rt, machine):
    machine.add_unit("irqbalance.service", IRQBALANCE.replace(" $IRQBALANCE_ARGS", ""))
    assert "conflict: irqbalance: its unit takes no arguments" in rt.tune("irq", rt_irq_pins=PIN).text


def test_unmerging_counts_in_the_kernels_own_pages(rt, machine, monkeypatch):
    machine["sys/kernel/mm/ksm/pages_sharing"] = 2**18
    sysconf = os.sysconf
    monkeypatch.setattr(os, "sysconf", lambda name: 65536 if name == "SC_PAGE_SIZE" else sysconf(name))
    assert "unmerging needs 16384 MiB, and 12288 MiB is available" in rt.refusal("memory")


def test_auto_isolates_only_big_cores_and_a_tuned_host_keeps_its_cpus(rt, machine):
    machine["sys/devices/cpu_atom/cpus"] = "4-7"
    assert "little CPUs" not in rt.step("plan", rt_isolated_cpus="auto").text
    assert rt.report("plan")["isolated_cpus"] == [1, 2, 3]
    rt.settle(rt_isolated_cpus="1-7")
    ran = rt.tune(rt_isolated_cpus="auto")
    assert (ran.changed, "To isolate only the big ones, set it to 1-3" in ran.text) == (False, True)


def test_auto_isolates_little_cores_where_the_boot_cpu_is_the_only_big_one(rt, machine):
    for cpu in range(8):
        machine[f"{CPU}/cpu{cpu}/cpu_capacity"] = 400 if cpu else 1024
    rt.step("plan", rt_isolated_cpus="auto")
    assert rt.report("plan")["isolated_cpus"] == [1, 2, 3, 4, 5, 6, 7]


@pytest.mark.parametrize(
    ("is_tuned", "concern", "variables", "expected"),
    [
        (False, "memory", {}, False),
        (False, "kernel", {}, True),
        (False, "boot", {}, True),
        (True, "boot", {}, False),
        (True, "boot", {"rt_boot_extra_args": "audit=0"}, True),
        (True, "boot", {"rt_boot_remove_args": "quiet"}, True),
    ],
)
def test_check_mode_foresees_the_reboot_that_a_real_run_needs(rt, is_tuned, concern, variables, expected):
    if is_tuned:
        rt.settle()
    foreseen = rt.step("tune", [concern], check=True, **variables).outcome["result"]["reboot_pending"]
    real = rt.tune(concern, **variables).outcome["rollout"]["concerns_to_reboot"]
    assert (foreseen, bool(real)) == (expected, expected)


def test_a_later_role_in_check_mode_does_not_take_a_foreseen_reboot_back(rt):
    rt.settle()
    rt.step("tune", ["boot"], check=True, rt_boot_extra_args="audit=0")
    assert rt.step("pending", check=True).outcome["result"]["reboot_pending"]


def test_check_mode_foresees_no_reboot_of_a_container(rt, machine):
    machine["run/.containerenv"] = ""
    assert not rt.step("tune", check=True).outcome["result"]["reboot_pending"]
