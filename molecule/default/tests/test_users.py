"""What a user's own Molecule test does: the scenario that we ship, and a hypervisor in a plain container."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
from lab import containers, plays
from lab.places import CACHE, PROJECT, RUN

pytestmark = pytest.mark.xdist_group("converged")
EXAMPLE = "collections/ansible_collections/quietcore/linux/examples/control_loop"


def test_the_shipped_scenario_passes_outside_the_checkout_against_the_tarball(tmp_path):
    """It runs under `nice`, as on some CI runners, where the container may not return to the normal priority."""
    only = plays.install("tarball", tmp_path)
    role = shutil.copytree(tmp_path / EXAMPLE, tmp_path / "roles/control_loop")
    options = containers.cgroup_options(Path(containers.NAMED_CGROUP).is_dir())
    inherited = {
        name: value
        for name, value in plays.environment().items()
        if not name.startswith(("MOLECULE_", "ANSIBLE_", "PYTHONPATH", "PYTEST_"))
    }
    environment = {
        **inherited,
        "ANSIBLE_COLLECTIONS_PATH": f"{only['ANSIBLE_COLLECTIONS_PATH']}:{CACHE}/collections",
        "ANSIBLE_PIPELINING": "true",
        "PODMAN_BUILD_OPTIONS": f"--network=none --build-arg=BASE={containers.imported_image()}",
        "PODMAN_RUN_OPTIONS": " ".join(["--network=none", *options]),
    }
    done = subprocess.run(
        ["nice", "--adjustment=1", "molecule", "test"],
        cwd=role,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    (RUN / "shipped.log").write_text(done.stdout)
    assert (done.returncode, "2 passed" in done.stdout) == (0, True), f"see {RUN / 'shipped.log'}"


def test_a_hypervisor_in_a_plain_container_defines_productions_guest_and_never_starts_it():
    variables = {
        **containers.VARIABLES,
        "rt_fixture_root": None,
        "rt_isolated_cpus": "auto",
        "rt_sysroot": str(PROJECT / "examples/control_loop/molecule/default/machine.tar.gz"),
        "rt_domains": [{"name": "du", "cpus": "auto", "vcpus": 6, "memory": "8G", "image": "/srv/absent.qcow2"}],
    }
    inventory = RUN / "plain.json"
    inventory.write_text(json.dumps({"rt_hypervisors": {"hosts": {"qc-plain": variables}}}))
    runs = [plays.play("tune", inventory, env=containers.ENVIRONMENT) for _run in range(2)]
    assert [(played.status, bool(played.changed)) for played in runs] == [(0, True), (0, False)]
    shown = containers.execute("qc-plain", "virsh domstate du; virsh dumpxml du").stdout
    assert shown.startswith("shut off") and "<vcpupin vcpu='5' cpuset='6'/>" in shown


def test_the_example_alert_rules():
    checked = containers.execute("qc-plain", "cd /project/examples/prometheus; promtool test rules alerts_test.yml")
    assert checked.returncode == 0, checked.stdout + checked.stderr
