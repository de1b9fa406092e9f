"""Unprivileged podman containers that run systemd, with no network."""

import compileall
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
import zipfile
from pathlib import Path

from fake.machine import FakeMachine

from .images import image
from .places import CACHE, PROJECT, RUN, SUDO, run, say

# Name → whether it gets a fake machine at /sysroot.
CONTAINERS = {"qc-host": True, "qc-roles": True, "qc-kvm": True, "qc-plain": False}
# Each of these roles also gets a fake machine to itself, in a folder. rt_domain needs libvirt, and rt_verify the rest.
ALONE = (
    "rt_kernel",
    "rt_boot",
    "rt_power",
    "rt_scheduler",
    "rt_irq",
    "rt_network",
    "rt_clock",
    "rt_kubelet",
    "rt_workload",
    "rt_memory",
)
# These only sleep, and hold a fake machine whose commands are all stand-ins.
FLEET = ("qc-a", "qc-b", "qc-c")
# This one sleeps too, and is made anew for each boot loader.
LOADER = "qc-loader"
PODMAN = RUN / "bin/podman"
# crun refuses the hybrid cgroup layout, and podman's own limits can be higher than a machine allows.
SETTINGS = '[containers]\ndefault_ulimits=["nofile=4096:4096","nproc=4096:4096"]\n[engine]\nruntime="runc"\n'
REAL_COMMANDS = ["systemctl", "update-grub", "sleep", "qemu-img", "xorriso", "virt-install"]
NAMED_CGROUP = "/sys/fs/cgroup/systemd"
# What a play needs to reach the fake machine in a container.
ENVIRONMENT = {"ANSIBLE_COLLECTIONS_PATH": f"{PROJECT}/.collections:{RUN}/collections"}
VARIABLES = {
    "ansible_connection": "containers.podman.podman",
    "ansible_become": False,
    "ansible_python_interpreter": "/usr/bin/python3",
    "rt_fixture_root": "/sysroot",
    "rt_isolated_cpus": "5-7",
}


def prepare():
    """A podman on the path that brings our settings, and the one Ansible plugin that talks to it."""
    PODMAN.parent.mkdir(parents=True, exist_ok=True)
    # A container cannot write here, and would compile the stand-ins anew for each command.
    compileall.compile_dir(PROJECT / "tests/fake", quiet=1)
    words = [*SUDO, "env", f"CONTAINERS_CONF={RUN / 'containers.conf'}", "/usr/bin/podman"]
    for path, text in {
        RUN / "containers.conf": SETTINGS,
        PODMAN: f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n',
    }.items():
        # Another test may be using it.
        if not path.exists() or path.read_text() != text:
            path.write_text(text)
    PODMAN.chmod(0o755)
    if not (CACHE / "collections").exists():
        _fetch_connection_plugin()
    if not (RUN / "collections").is_symlink():
        (RUN / "collections").symlink_to(CACHE / "collections")


def _fetch_connection_plugin():
    """Only containers.podman is taken from the ansible package, whose other collections could hide a dependency."""
    say("fetching the podman connection plugin")
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        options = ["--quiet", "--no-deps", "--ignore-requires-python", "--dest", folder]
        run(sys.executable, "-m", "pip", "download", *options, "ansible==15.*")
        with zipfile.ZipFile(next(Path(folder).glob("*.whl"))) as wheel:
            wanted = [name for name in wheel.namelist() if name.startswith("ansible_collections/containers/podman/")]
            wheel.extractall(f"{folder}/collections", wanted)
        shutil.move(f"{folder}/collections", CACHE / "collections")


def imported_image():
    prepare()
    archive = image("container")
    tag = f"localhost/quietcore-{archive.stem}"
    if subprocess.run([PODMAN, "image", "exists", tag], check=False).returncode:
        run(PODMAN, "import", "--quiet", archive, tag)
    return tag


def cgroup_options(hybrid):
    if not hybrid:
        return ["--systemd=always", "--cgroupns=private"]
    # On the hybrid layout podman's systemd mode would hand over the machine's whole tree, so only our branch is bound.
    return [
        *["--systemd=false", "--cgroup-parent=/quietcore-lab", "--tmpfs=/run", "--tmpfs=/run/lock"],
        f"--volume={NAMED_CGROUP}:{NAMED_CGROUP}:ro",
        f"--volume={NAMED_CGROUP}/quietcore-lab:{NAMED_CGROUP}/quietcore-lab:rw",
    ]


def run_options(hybrid):
    return [
        "--network=none",
        "--cap-add=SYS_NICE",
        *cgroup_options(hybrid),
        "--tmpfs=/small:size=4m",
        f"--volume={PROJECT}:/project:ro",
        f"--volume={sysconfig.get_path('purelib')}:/site:ro",
    ]


def make_cgroup():
    """A first container makes the branch that the others bind."""
    if Path(NAMED_CGROUP).is_dir() and not Path(NAMED_CGROUP, "quietcore-lab").exists():
        tag = imported_image()
        run(PODMAN, "run", "--rm", "--network=none", "--cgroup-parent=/quietcore-lab", tag, "true")


def create():
    tag, hybrid = imported_image(), Path(NAMED_CGROUP).is_dir()
    make_cgroup()
    for name in CONTAINERS:
        run(PODMAN, "run", "--detach", "--name", name, *run_options(hybrid), tag, "/lib/systemd/systemd")
    for name, faked in CONTAINERS.items():
        wait_for_systemd(name)
        if faked:
            fake(name, f"create(real={REAL_COMMANDS})")
    for role in ALONE:
        shutil.rmtree(RUN / "alone" / role, ignore_errors=True)
        FakeMachine(RUN / "alone" / role).create()
    assert execute("qc-kvm", "ln -s /run/libvirt /sysroot/run/libvirt").returncode == 0


def start_sleeper(name):
    make_cgroup()
    run(
        PODMAN,
        "run",
        "--detach",
        "--replace",
        "--stop-timeout=0",
        "--name",
        name,
        *run_options(Path(NAMED_CGROUP).is_dir()),
        imported_image(),
        "sleep",
        "infinity",
        stdout=subprocess.DEVNULL,
    )


def install_ansible(name):
    """Lend the container the clone's ansible-core, which needs the same Python there as here."""
    script = """python3 -m venv --without-pip /opt/ansible; cd /opt/ansible
        echo /site > "$(echo lib/python3*/site-packages)/lent.pth"
        for tool in adhoc:ansible playbook:ansible-playbook pull:ansible-pull; do
            printf '#!/opt/ansible/bin/python\\nfrom ansible.cli.%s import main\\nmain()\\n' ${tool%:*} > bin/${tool#*:}
            chmod +x bin/${tool#*:}
        done"""
    run(PODMAN, "exec", name, "sh", "-ec", script)


def wait_for_systemd(name):
    for _attempt in range(120):
        if execute(name, "systemctl is-system-running --wait").stdout.strip() in ("running", "degraded"):
            return
        time.sleep(0.5)
    raise TimeoutError(f"systemd did not start in {name}")


def execute(name, script):
    argv = [PODMAN, "exec", name, "sh", "-ec", script]
    return subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)


def fake(name, expression):
    """Evaluate an attribute of the container's fake machine."""
    code = f"from fake.machine import FakeMachine; print(FakeMachine('/sysroot').{expression})"
    return run(
        PODMAN, "exec", "--workdir=/project/tests", name, "python3", "-Bc", code, stdout=subprocess.PIPE, text=True
    ).stdout


def destroy():
    if PODMAN.exists():
        run(PODMAN, "rm", "--force", "--ignore", "--time=0", *CONTAINERS, *FLEET, LOADER, stdout=subprocess.DEVNULL)
