"""The runs' own folders are the record: whatever happens to history.csv, to the clock, or to one of them."""

import copy
import csv
import json
import multiprocessing
import shutil
from types import SimpleNamespace

import pytest
from ansible_collections.quietcore.linux.plugins.plugin_utils._report import latency, record
from ansible_collections.quietcore.linux.plugins.plugin_utils._report.outcome import new_outcome
from ansible_collections.quietcore.linux.plugins.plugin_utils._report.page import render_page
from ansible_collections.quietcore.linux.plugins.plugin_utils._report.shape import DamagedReportError
from ansible_collections.quietcore.linux.plugins.plugin_utils._steps.session.scratch import Scratch
from ansible_collections.quietcore.linux.plugins.plugin_utils._steps.verify import archive
from releases.machines import HERE

pytestmark = pytest.mark.parametrize("machine", [{"realtime": True}], indirect=True)
RELEASES = ["1.0.0", "2.0.0"]
OLD_HEADER = "began,label,tool,scenario,cpus,seconds,samples,max_us,limit_us,over_limit,passed,imported,kernel\n"
OLD_ROW = "2026-12-31T08:50:28Z,before,cyclictest,idle,5-7,1.1,15000,9,5,3,true,false,6.1.0-9-rt-amd64\n"


@pytest.fixture
def measure(rt, machine):
    rt.settle(rt_verify_baseline="previous")

    def one(worst, **variables):
        machine.update(cyclictest={"maxima": {"6": worst}})
        return rt.verify(**variables)

    return one


@pytest.fixture
def host(rt):
    return rt.folder / "node1"


def column(host, name):
    with open(host / "history.csv", newline="") as file:
        return [row[name] for row in csv.DictReader(file)]


def old_report(release, **changes):
    return {**json.loads((HERE / release / "reports/latency.json").read_text()), **changes}


def keep(folder, document):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "latency.json").write_text(json.dumps(document))


@pytest.mark.parametrize(
    "save",
    [
        pytest.param(lambda text: text.replace("true", "TRUE").encode(), id="TRUE"),
        pytest.param(lambda text: text.replace(",", ";").replace("\n", "\r\n").encode(), id="semicolons"),
        pytest.param(lambda text: text.replace("\n", ",gepr\xfcft\n").encode("cp1252"), id="own column in cp1252"),
        pytest.param(lambda text: text.replace(",", "\t").encode("utf-16"), id="UTF-16"),
    ],
)
def test_a_spreadsheet_changes_no_verdict_and_loses_nothing(measure, host, save):
    measure(9)
    saved = save((host / "history.csv").read_text())
    (host / "history.csv").write_bytes(saved)
    ran = measure(30)
    assert "over the 9 us of the run of" in ran.error and "kept as history-kept-1.csv" in ran.text
    measure(10)
    assert column(host, "max_us") == ["9", "30", "10"]
    assert [path.read_bytes() for path in host.glob("history-*")] == [saved]


def test_a_stale_copy_saved_over_the_history_loses_no_row(measure, host):
    measure(9)
    stale = (host / "history.csv").read_bytes()
    measure(10)
    (host / "history.csv").write_bytes(stale)
    measure(11)
    assert (column(host, "max_us"), list(host.glob("history-*"))) == (["9", "10", "11"], [])


def test_a_row_outlasts_its_folder(measure, host):
    measure(9)
    measure(10)
    shutil.rmtree(host / "history")
    measure(11)
    assert (column(host, "max_us"), list(host.glob("history-*"))) == (["9", "10", "11"], [])


def test_a_history_that_cannot_be_written_is_named_and_fails_nothing(measure, host):
    measure(9)
    (host / "history.csv").unlink()
    (host / "history.csv").mkdir()
    ran = measure(10)
    assert (ran.error, "history.csv is not up to date" in ran.text) == ("", True)


@pytest.mark.parametrize("gone", ["", OLD_ROW.replace("2026", "2025")], ids=["whole", "a folder was deleted"])
def test_the_upgrade_loses_no_row(measure, host, gone):
    keep(host / "runs/before", old_report("2.0.0", passed=True, reasons=[]))
    (host / "history.csv").write_text(OLD_HEADER + gone + OLD_ROW)
    assert not measure(10).error
    assert column(host, "sequence") == ["", "1"]
    assert [path.read_text() for path in host.glob("history-*")] == ([OLD_HEADER + gone + OLD_ROW] if gone else [])


def test_a_history_without_its_folders_is_no_first_run(measure, host):
    host.mkdir(parents=True, exist_ok=True)
    (host / "history.csv").write_text(OLD_HEADER + OLD_ROW)
    assert "the folders of its runs, which hold the baseline, are gone" in measure(60).error


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("place", ["runs/before", "history/2099-before"])
def test_a_run_of_an_earlier_release_is_a_baseline_and_comes_first(measure, host, release, place):
    keep(host / place, old_report(release, passed=True, reasons=[], began="2099-01-01T00:00:00Z"))
    assert "over the 9 us of the run of 2099" in measure(30).error
    assert not measure(11).error
    assert "over the 11 us" in measure(30).error


def test_a_clock_that_was_ahead_orders_nothing(rt, measure, host):
    measure(20, rt_verify_label="ahead")
    keep(host / "runs/ahead", {**rt.report("latency"), "began": "2099-01-01T00:00:00Z"})
    (host / "history.csv").unlink()
    measure(9, rt_verify_label="second")
    assert "over the 9 us" in measure(19, rt_verify_label="third").error
    assert column(host, "label") == ["ahead", "second", "third"]
    page = render_page(rt.folder, {"node1": ""})
    assert page.index("<tr><th>ahead") < page.index("<tr><th>second") < page.index("<tr><th>third")
    assert "It has: third, second, ahead." in measure(9, rt_verify_baseline="absent").error


def store_runs(host, name, start):
    session = SimpleNamespace(
        folder=host, host="node1", secrets={}, outcome=new_outcome(), scratch=Scratch(host.parent / name)
    )
    session.scratch.measurements["node1"] = {"header": {}}
    start.wait()
    for _ in range(20):
        folder = archive.store(session, old_report("2.0.0"), pairs=[], verdicts=[])
        latency.make_latest(host, folder, "before")


def test_runs_at_once_lose_no_row_and_no_folder(host):
    context = multiprocessing.get_context("fork")
    start = context.Barrier(4)
    processes = [context.Process(target=store_runs, args=(host, name, start)) for name in "abcd"]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0] * 4
    assert column(host, "sequence") == [str(number) for number in range(1, 81)]
    assert (len(list(host.glob("history/*"))), latency.read(host / "runs/before/latency.json")["sequence"]) == (79, 80)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (
            lambda text: text.replace('"passed": true', '"passed": "yes"'),
            'passed is "yes", and should be true or false',
        ),
        (lambda text: text.replace('"files"', '"flies"'), "runs[0] has no files"),
        (lambda text: text.replace('"max_us": 9', '"max_us": NaN'), "max_us is NaN"),
        (lambda text: text.replace('"format_version": 1', '"format_version": 7'), "has format_version 7"),
        (lambda text: text[:200], "it is not JSON"),
        (lambda _text: "[" * 100_000, "it is not JSON"),
    ],
)
def test_a_damaged_run_is_named_is_kept_and_gives_no_pass(rt, measure, host, damage, cause):
    measure(9, rt_verify_label="old")
    path = host / "runs/old/latency.json"
    text = damage(path.read_text())
    for one in (path, host / "latency.json"):
        one.write_text(text)
    assert not rt.step("rebuild_page", groups={"all": ["node1"]}).error
    assert len([line for line in rt.said if "latency.json" in line and cause in line]) == 2
    assert "1 failed, 0 passed" in (rt.folder / "report.html").read_text()
    for baseline in ("previous", "old"):
        error = measure(60, rt_verify_baseline=baseline).error
        assert str(path) in error and cause in error
    ran = measure(9, rt_verify_baseline="", rt_verify_label="old")
    assert (ran.error, cause in ran.text) == ("", True)
    assert text in [one.read_text() for one in host.glob("history/*/latency.json")]


def test_a_run_that_has_lost_its_report_gives_no_pass(measure, host):
    measure(9)
    (host / "runs/default/latency.json").unlink()
    assert "runs/default/latency.json cannot be read: No such file" in measure(60).error


def test_a_damaged_index_is_made_again(measure, host):
    measure(9)
    (host / ".index").write_bytes((host / ".index").read_bytes().replace(b'"max_us": 9', b'"max_us": 99'))
    record.read(host)
    (host / ".index").write_bytes((host / ".index").read_bytes().replace(b'"max_us": 9', b'"max_us": 99'))
    assert "over the 9 us" in measure(60).error


def places_in(value, place=()):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value[:1]):
        yield (*place, key)
        if isinstance(item, (dict, list)):
            yield from places_in(item, (*place, key))


def test_whatever_is_wrong_in_a_report_it_is_refused_or_drawn(rt, host):
    whole = old_report("2.0.0")
    refused = 0
    for *parents, key in places_in(whole):
        for junk in (None, "x", -1, [], {}, ...):
            document = parent = copy.deepcopy(whole)
            for name in parents:
                parent = parent[name]
            parent[key] = junk
            if junk is ...:
                del parent[key]
            for folder in (host, host / "runs/other"):
                keep(folder, document)
            try:
                latency.read(host / "latency.json")
            except DamagedReportError:
                refused += 1
            else:
                assert "node1" in render_page(rt.folder, {"node1": ""})
    assert refused > 100
