"""The page of an experiment that is unfinished, odd or damaged."""

import pytest
from ansible_collections.quietcore.linux.plugins.plugin_utils._report.files import write_report
from ansible_collections.quietcore.linux.plugins.plugin_utils._report.page import render_page
from ansible_collections.quietcore.linux.plugins.plugin_utils._verify.comparison import comparison
from fake.experiments import experiment
from fake.reports import write_result


@pytest.mark.parametrize(
    ("given", "dots", "text"),
    [
        (experiment([], {"a": []}, finished=False), 0, "Compared, unfinished"),
        (experiment([], {"a": [5]}, finished=False), 1, "runs are missing"),
        (experiment([0] * 5, {"a": [0] * 5}), 10, "more than 100 rounds"),
        (experiment([0] * 5, {"a": [11] * 5, "b": []}, failures={"b": "no boot"}), 10, "it failed: no boot"),
    ],
)
def test_an_experiment_shows_the_runs_that_it_has_and_leaves_the_hosts_verdict(tmp_path, given, dots, text):
    write_result(tmp_path, "node", 20)
    write_report(tmp_path / "node/comparison.json", comparison(given))
    page = render_page(tmp_path, {}, ["node"])
    assert (page.count('title="Run '), text in page, "0 failed, 1 passed" in page) == (dots, True, True)


def test_a_damaged_comparison_is_named(tmp_path):
    write_report(tmp_path / "node/comparison.json", {**comparison(experiment([1], {"a": [2]})), "baseline": []})
    assert "comparison.json is damaged: baseline is a list" in render_page(tmp_path, {}, ["node"])
