"""Every YAML example in the manual is planned offline, by the real ansible-playbook."""

import json
import re

import pytest
import yaml
from fake.machine import FakeMachine
from fake.resctrl import Resctrl
from lab import plays
from lab.places import PROJECT

EXAMPLES = {
    f"{page.stem}-{number}": yaml.safe_load(text)
    for page in sorted([PROJECT / "README.md", *PROJECT.glob("docs/*.md")])
    for number, text in enumerate(re.findall(r"```yaml\n(.*?)```", page.read_text(), re.DOTALL))
}
PLAYS = [name for name, example in EXAMPLES.items() if isinstance(example, list)]
INVENTORIES = [
    name for name in EXAMPLES if name not in PLAYS and {"rt_hosts", "rt_hypervisors", "rt_guests"} & set(EXAMPLES[name])
]


def plan(folder, inventory):
    with pytest.MonkeyPatch.context() as patch:
        Resctrl(FakeMachine(folder / "dump").create(realtime=True), patch)
    (folder / "hosts.json").write_text(json.dumps(inventory))
    assert plays.play("plan", folder / "hosts.json", cwd=folder, rt_sysroot="dump").status == 0
    return json.loads((folder / "rt-reports/summary.json").read_text())["hosts"]


@pytest.mark.parametrize("name", INVENTORIES)
def test_an_inventory(tmp_path, name):
    assert plan(tmp_path, EXAMPLES[name])


def test_the_snippets_of_variables(tmp_path):
    hosts = {name: example for name, example in EXAMPLES.items() if name not in PLAYS + INVENTORIES}
    shared = {"rt_isolated_cpus": 3, "vault_site_key": "hush-hush"}
    assert len(plan(tmp_path, {"rt_hosts": {"hosts": hosts, "vars": shared}})) == len(hosts) >= 8


@pytest.mark.parametrize("name", PLAYS)
def test_a_play(tmp_path, name):
    (tmp_path / "own.yml").write_text(json.dumps(EXAMPLES[name]))
    assert plays.play(tmp_path / "own.yml", "plc1,", "--syntax-check", cwd=tmp_path).status == 0


@pytest.mark.parametrize(
    "path", sorted(PROJECT.glob("tests/releases/*/inventories/*")), ids=lambda path: f"{path.parts[-3]}-{path.name}"
)
def test_the_example_inventories_of_every_release(tmp_path, path):
    FakeMachine(tmp_path / "dump").create(cpus=16)
    assert plays.play("plan", path / "hosts.yml", cwd=tmp_path, rt_sysroot="dump").status == 0
