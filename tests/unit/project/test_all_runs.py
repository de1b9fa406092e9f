"""`make test-all`, on a project whose targets take no time."""

import re
import subprocess

import pytest
from all_runs import every_run, run_all
from lab.places import PROJECT

MAKEFILE = """
good:
\t@echo good >> ../calls; echo '=== 3 passed, 1 skipped in 2.1s ==='
flaky:
\t@echo flaky >> ../calls; test -e ../mended
bench:
\t@echo bench >> ../calls; echo '{"missed": ["tail"], "failed": []}'
edits:
\t@echo >> Makefile
"""


@pytest.fixture
def project(tmp_path):
    (folder := tmp_path / "project").mkdir()
    (folder / "Makefile").write_text(MAKEFILE)
    subprocess.run(["git", "init", "--quiet"], cwd=folder, check=True)
    commit(folder)
    return folder


def commit(folder):
    script = "git add . && git -c user.name=lab -c user.email=lab@example.org commit --quiet --allow-empty -m change"
    subprocess.run(script, shell=True, cwd=folder, check=True)


def run(project, *runs):
    """Return whether all passed, and the targets that ran."""
    (project.parent / "calls").write_text("")
    return run_all(runs, project, project.parent / "results"), (project.parent / "calls").read_text().split()


def test_it_goes_on_past_a_failure_and_repeats_only_that_run_and_says_so(project, capsys):
    assert run(project, "flaky", "good") == (False, ["flaky", "good"])
    assert "| `flaky` | FAILED | 0 |  |\n| `good` | passed | 0 | 3 passed, 1 skipped |" in capsys.readouterr().out
    (project.parent / "mended").touch()
    assert run(project, "flaky", "good", "bench") == (True, ["bench", "flaky"])
    printed = capsys.readouterr().out
    assert ("| passed, at attempt 2 |" in printed, "| `bench` | passed | 0 | missed: tail |" in printed) == (True, True)


def test_another_commit_starts_afresh(project):
    assert [run(project, "good") for _time in range(2)] == [(True, ["good"]), (True, [])]
    commit(project)
    assert run(project, "good") == (True, ["good"])


def test_a_stopped_run_is_no_failure_and_is_done_next(project, capsys, monkeypatch):
    wait = subprocess.Popen.wait

    def interrupted(process, *arguments, **options):
        if process.args == ["make", "flaky"] and process.returncode is None:
            wait(process)
            raise KeyboardInterrupt
        return wait(process, *arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(subprocess.Popen, "wait", interrupted)
        assert run(project, "good", "flaky", "bench") == (False, ["good", "flaky"])
    assert "| `flaky` | not run | | |\n| `bench` | not run | | |" in capsys.readouterr().out
    assert run(project, "good", "flaky", "bench")[1] == ["flaky", "bench"]


def test_a_run_during_which_the_files_changed_does_not_count(project, capsys):
    with pytest.raises(SystemExit, match="this clone has changes"):
        run(project, "edits")
    assert "| `edits` | not run |" in capsys.readouterr().out


def test_every_scenario_and_benchmark_is_among_the_runs():
    runs = every_run()
    assert {"test-vm SCENARIO=sriov", "test-vm SCENARIO=vm DEBIAN=13", "bench", "bench-fair-server"} <= set(runs)
    assert "test-vm SCENARIO=default" not in runs


@pytest.mark.parametrize("name", ["Makefile", "tools/matrix.sh", "docs/contributing.md"])
def test_the_test_files_that_a_run_names_exist(name):
    paths = re.findall(r"\btests/[\w/]+\.py", (PROJECT / name).read_text())
    assert paths
    assert [path for path in paths if not (PROJECT / path).exists()] == []
