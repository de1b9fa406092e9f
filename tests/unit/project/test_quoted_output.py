"""The output that the manual quotes is what the playbooks print, for the inventory that it shows."""

import re

import pytest
import yaml
from lab.places import PROJECT

PAGE = (PROJECT / "docs/first-host.md").read_text()
ROLES = {
    "plan": [("rt_plan", "plan")],
    "tune": [("rt_host", "tune")],
    "verify": [("rt_verify", "measure")],
    "audit": [("rt_plan", "audit")],
    "site": [("rt_host", "tune"), ("rt_verify", "measure")],
}
pytestmark = pytest.mark.parametrize("machine", [{"cpus": 4}], indirect=True)


def printed_by(rt, command):
    playbook = re.search(r"quietcore\.linux\.(\w+)", command)[1]
    extra = {name: yaml.safe_load(value) for name, value in re.findall(r"-e (\w+)=(\S+)", command)}
    variables = {"playbook": playbook, "groups": {"rt_hosts": ["node1"]}, **extra}
    rt.step("begin", **variables)
    for role, file in ROLES[playbook]:
        rt.walk(role, file, **variables)
    lines = rt.step("summary", **variables).result["summary"]["lines"]
    return "\n".join(lines).replace(str(rt.folder), "rt-reports")


def follow(rt, machine, text):
    """Runs each command. A line that is only "…" stands for any lines, and one that ends so for any end."""
    inventory = yaml.safe_load(re.search(r"```yaml\n(.*?)```", text, re.DOTALL)[1])
    rt.variables.update({**inventory["all"]["vars"], **inventory["rt_hosts"]["hosts"]["node1"]})
    machine.use_loader("grub")
    blocks = re.findall(r"```console\n\$ (.*?)\n(.*?)```", text, re.DOTALL)
    for command, quoted in blocks:
        # The stand-in for cyclictest reports the maximum that the page has.
        worst = re.search(r"at most (\d+) us", quoted)
        machine.update(cyclictest={"maxima": {"3": int(worst[1])} if worst else {}})
        printed = printed_by(rt, command)
        pattern = "".join(
            "(.*\n)*?" if line.strip() == "…" else re.escape(line).replace("…", ".*") + "\n"
            for line in quoted.splitlines()
        )
        assert re.fullmatch(pattern, f"{printed}\n"), f"{command} prints:\n{printed}"
    return len(blocks)


def test_the_first_host(rt, machine):
    assert follow(rt, machine, PAGE) == 5


def test_the_readme(rt, machine):
    assert follow(rt, machine, (PROJECT / "README.md").read_text()) == 1
