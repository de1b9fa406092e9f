"""Every YAML example in today's manual, and in the manual of each release, works with the real ansible-playbook."""

import json
import re
from pathlib import Path

import pytest
import yaml
from fake.machine import FakeMachine
from fake.reader import Reader
from fake.resctrl import Resctrl
from lab import plays
from lab.places import PROJECT
from releases.history import COMMITS, manual_of

GROUPS = {"rt_hosts", "rt_hypervisors", "rt_guests"}


@pytest.fixture(params=["today", *COMMITS])
def examples(request):
    """The YAML blocks of one manual, by a name made of their page and their number."""
    if request.param == "today":
        pages = {str(page): page.read_text() for page in [PROJECT / "README.md", *PROJECT.glob("docs/**/*.md")]}
    elif (PROJECT / ".git").exists():
        pages = manual_of(request.param)
    else:
        pytest.skip("not a clone")
    return {
        f"{Path(page).stem}-{number}": yaml.safe_load(block)
        for page, text in pages.items()
        for number, block in enumerate(re.findall(r"```yaml\n(.*?)```", text, re.DOTALL))
        # test_guides.py follows the blocks that a guide names as files.
        if not ("docs/guides/" in page and block.startswith("# "))
    }


def plan(folder, inventory):
    (folder / "hosts.json").write_text(json.dumps(inventory))
    assert plays.play("plan", folder / "hosts.json", cwd=folder, rt_sysroot="dump").status == 0
    return json.loads((folder / "rt-reports/summary.json").read_text())["hosts"]


@pytest.fixture
def folder(tmp_path):
    with pytest.MonkeyPatch.context() as patch:
        Resctrl(FakeMachine(tmp_path / "dump").create(realtime=True), patch)
    return tmp_path


def test_the_inventories(folder, examples):
    inventories = [one for one in examples.values() if isinstance(one, dict) and GROUPS & set(one)]
    assert inventories
    assert all(plan(folder, one) for one in inventories)


def test_the_snippets_of_variables(folder, examples):
    hosts = {name: one for name, one in examples.items() if isinstance(one, dict) and not GROUPS & set(one)}
    shared = {"rt_isolated_cpus": 3, "vault_site_key": "hush-hush"}
    assert len(plan(folder, {"rt_hosts": {"hosts": hosts, "vars": shared}})) == len(hosts) >= 4


def test_the_plays(tmp_path, examples):
    """Their own tasks would write outside the fake machine, so only their roles run outside check mode."""
    own = [play for one in examples.values() if isinstance(one, list) for play in one]
    assert own
    reader = Reader(tmp_path)
    for number, play in enumerate(own):
        machine = reader.add_machine(f"host{number}", threads=2, realtime=True)
        tasks = [{**task, "check_mode": True} for task in play.get("tasks", ())]
        reader.write("own.yml", json.dumps([{**play, "hosts": f"host{number}", "tasks": tasks}]))
        reader.write("hosts.ini", f"host{number} rt_isolated_cpus=3,7")
        reader.run("ansible-playbook -i hosts.ini own.yml -e rt_allow_reboot=true")
        assert "etc/quietcore/irq.json" in machine


@pytest.mark.parametrize(
    "path", sorted(PROJECT.glob("tests/releases/*/inventories/*")), ids=lambda path: f"{path.parts[-3]}-{path.name}"
)
def test_the_example_inventories_of_every_release(tmp_path, path):
    FakeMachine(tmp_path / "dump").create(cpus=16)
    assert plays.play("plan", path / "hosts.yml", cwd=tmp_path, rt_sysroot="dump").status == 0
