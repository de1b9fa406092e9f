"""Each guide's inventories and commands work in their order, and print what the guide quotes."""

import json
import shutil
from pathlib import Path

import pytest
from fake import hand_tuned, kubelet, libvirt, outputs
from fake.exported import run_script
from fake.machine import CPU
from fake.reader import Reader, steps_of
from fake.traces import INSTANCE, Trace, offer_instance
from lab.places import PROJECT


@pytest.fixture
def reader(tmp_path):
    return Reader(tmp_path)


@pytest.fixture
def first_host(reader):
    """The tuned machine that the first host's guide leaves."""
    machine = reader.add_machine("node1", cpus=4, realtime=True)
    reader.write(*next(steps_of((PROJECT / "docs/guides/first-host.md").read_text())))
    reader.run("ansible-playbook -i inventory.yml quietcore.linux.tune -e rt_allow_reboot=true")
    return machine


def add_stopped_service(machine, name):
    machine.add_unit(f"{name}.service", "[Service]")
    machine.update(services={f"{name}.service": {"LoadState": "loaded", "ActiveState": "inactive"}})


def test_every_guide_has_a_test():
    names = {f"test_{page.stem.replace('-', '_').removeprefix('test_')}" for page in PROJECT.glob("docs/guides/*.md")}
    assert names - set(globals()) == set()


def test_the_readmes_inventory(reader):
    reader.add_machine("node1", cpus=4)
    *_others, inventory, (_none, site) = steps_of((PROJECT / "README.md").read_text())
    reader.write(*inventory)
    reader.run(*site)


def test_find_problems(reader):
    machine = reader.add_machine("node1", realtime=True)
    hand_tuned.by_script(machine)
    machine["proc/sys/kernel/sched_rt_runtime_us"], machine["sys/kernel/mm/ksm/run"] = 950000, 1
    before = machine.snapshot()
    reader.follow("docs/guides/find-problems.md")
    assert machine.snapshot() == before


def test_take_over(reader):
    machine = reader.add_machine("node1")
    hand_tuned.boot_with(machine, "isolcpus=4-7")
    machine["etc/rc.local"] = "#!/bin/sh\necho 1 > /sys/kernel/mm/ksm/run"
    line = machine["proc/cmdline"]
    reader.follow("docs/guides/take-over.md", {"5.": (machine.root / "etc/rc.local").unlink})
    assert (machine["proc/cmdline"], len(machine.state["reboots"])) == (line, 2)


def test_first_host(reader):
    machine = reader.add_machine("node1", cpus=4)
    add_stopped_service(machine, "control-loop")
    reader.follow("docs/guides/first-host.md")
    assert "CPUAffinity=2\n" in machine["etc/systemd/system/control-loop.service.d/quietcore.conf"]


def test_hypervisor(reader, tmp_path):
    libvirt.binding()
    hypervisor, guest = reader.add_machine("nfv1"), reader.add_machine("vnf1", cpus=3)
    hypervisor["run/libvirt/libvirt-sock"] = ""
    guest["sys/devices/system/clocksource/clocksource0/current_clocksource"] = "kvm-clock"
    for unit in ("libvirtd.socket", "libvirtd.service"):
        hypervisor.add_unit(unit)
    domains = tmp_path / "domains.xml"
    domains.write_text(f"<node>{libvirt.xml('vnf1', vcpus=3)}</node>")
    reader.add_command("python", f'PYTHONPATH={PROJECT}/tests/fake/lasting_libvirt exec /usr/bin/python3 "$@"')
    python = str(reader.folder / "bin/python")
    reader.set_variables("rt_hypervisors", rt_domain_uri=f"test://{domains}", ansible_python_interpreter=python)

    def check_tuned():
        assert "<vcpupin vcpu='2' cpuset='7'/>" in domains.read_text()
        assert "nohz_full=1-2" in guest["proc/cmdline"]

    reader.follow("docs/guides/hypervisor.md", {"Retiring": check_tuned})
    assert "vcpupin" not in domains.read_text()


def test_kubernetes(reader):
    machine = reader.add_machine("worker1")
    kubelet.install(machine)
    reader.add_command("kubectl", f'echo "$1" >> {reader.folder}/kubectl.log')
    reader.follow("docs/guides/kubernetes.md")
    assert (reader.folder / "kubectl.log").read_text().split() == ["drain", "wait", "uncordon", "run"]
    assert json.loads(machine["var/lib/kubelet/cpu_manager_state"])["policyName"] == "static"


def test_board(reader):
    board = reader.add_machine("board", "extlinux", cpus=2, realtime=True)
    tiny = reader.add_machine("tiny", cpus=2, realtime=True)
    board["proc/sys/kernel/printk"] = tiny["proc/sys/kernel/printk"] = "7\t4\t1\t7"
    del tiny["run/systemd"], tiny["usr/lib/systemd"]
    reader.write("measured.txt", "T: 0 (  811) P:95 I:1000 C:3600000 Min:      2 Act:    3 Avg:    3 Max:      14\n")
    reader.add_command("ssh", "cat measured.txt")

    def boot_the_image():
        export = reader.folder / "export/tiny"
        shutil.copytree(export / "rootfs", tiny.root, dirs_exist_ok=True)
        hand_tuned.boot_with(tiny, (export / "cmdline").read_text().strip())
        assert run_script(tiny, export).returncode == 0

    reader.follow("docs/guides/board.md", {"3. Prove": boot_the_image})


def test_gate_failed(reader, first_host):
    trace = Trace(cpu=2).cycles(3).sleep(task=("backup", 9_000_700, 0)).wake(preempts=False)
    late = trace.end(after=895)
    offer_instance(first_host)
    add_stopped_service(first_host, "backup")
    quiet = first_host.state["cyclictest"]
    traced = {f"{INSTANCE}/per_cpu/cpu2/trace": trace.text}
    first_host.update(cyclictest={"maxima": {"2": late}, "seconds": 1, "meanwhile": traced})
    first_host["stubs/hwlatdetect"] = f"#!/bin/sh\nsleep 3; echo '{outputs.hwlatdetect([12])}'"
    (first_host.root / "stubs/hwlatdetect").chmod(0o755)

    def calm_down():
        assert "CPUAffinity=0 1" in first_host["etc/systemd/system/backup.service.d/quietcore.conf"].replace("-", " ")
        first_host.update(cyclictest=quiet)

    reader.follow("docs/guides/gate-failed.md", {"3.": calm_down, "4.": lambda: reader.shorten_measurements(3)})


def test_which_setting_pays(reader, first_host):
    limit = f"{CPU}/cpu2/power/pm_qos_resume_latency_us"
    for cpu in range(4):
        for state, (name, latency) in enumerate([("POLL", 0), ("C1", 2), ("C6", 133)]):
            folder = f"{CPU}/cpu{cpu}/cpuidle/state{state}"
            first_host[f"{folder}/name"], first_host[f"{folder}/latency"] = name, latency
    first_host.update(cyclictest={"maxima": {"2": 14}, "maxima_with": [limit, "n/a", {"2": 11}]})
    reader.follow("docs/guides/which-setting-pays.md")
    assert first_host[limit] == "n/a"


def test_fleet(reader):
    machines = [reader.add_machine(name, cpus=4) for name in ("node1", "node2")]
    reader.follow("docs/guides/fleet.md", {"4.": lambda: machines[1].write("sys/kernel/mm/ksm/run", "1")})
    assert [len(machine.state["reboots"]) for machine in machines] == [1, 1]


def test_your_roles(reader):
    reader.add_machine("plc1")
    reader.follow("docs/guides/test-your-roles.md")
    assert Path(reader.folder, "control_loop/molecule/default/molecule.yml").exists()
