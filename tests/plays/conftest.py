import pytest
from fake.machine import FakeMachine
from lab import plays


@pytest.fixture
def play(tmp_path):
    """Takes each host's INI variables, and any lines to put before and after the group rt_hosts."""

    def run(playbook, hosts, *arguments, before="", after="", **options):
        lines = [before, "[rt_hosts]"]
        for number, (name, variables) in enumerate(hosts.items()):
            root = tmp_path / (name if name.isascii() else str(number))
            if not root.exists():
                FakeMachine(root).create()
            lines.append(f"{name} {plays.LOCAL} rt_fixture_root={root} {variables}")
        (tmp_path / "hosts.ini").write_text("\r\n".join([*lines, after]))
        return plays.play(playbook, tmp_path / "hosts.ini", *arguments, cwd=tmp_path, **options)

    return run
