"""The permutation test, its rates of error, and the verdicts on an experiment's candidates."""

import math
import random
from fractions import Fraction

import pytest
import yaml
from ansible_collections.quietcore.linux.plugins.module_utils._credentials import MASK
from ansible_collections.quietcore.linux.plugins.module_utils._errors import RtError
from ansible_collections.quietcore.linux.plugins.plugin_utils._verify.comparison import (
    comparison,
    figure_of,
    inventory_lines,
    least_rounds,
    read_metric,
    verdict_lines,
)
from ansible_collections.quietcore.linux.plugins.plugin_utils._verify.permutation import rank_test
from fake.experiments import IDLE, experiment

DEFAULT_ROUNDS = 5
USUAL, LOW, HIGH = [20, 21, 22, 23, 24], [9, 10, 11, 12, 13], [40, 42, 44, 46, 48]


def noisy(dice, rounds, scale=100, drift=0):
    """Return whole microseconds whose logarithm is Student's t of 3 degrees: two thirds lie within 15% of `scale`."""
    draws = (dice.gauss(0, 1) / math.sqrt(dice.gammavariate(1.5, 2) / 3) for _ in range(rounds))
    return [round(scale * math.exp(0.12 * draw + drift * number)) for number, draw in enumerate(draws)]


def share_with_a_verdict(candidates, rounds, trials=1000, loads=1, **noise):
    dice = random.Random(1)

    def figures():
        return {f"load {load}": noisy(dice, rounds, **noise) for load in range(loads)}

    documents = (comparison(experiment(figures(), {n: figures() for n in range(candidates)})) for _ in range(trials))
    return sum(any(one["verdict"] != "not shown" for one in each["candidates"].values()) for each in documents) / trials


@pytest.mark.parametrize(
    ("candidates", "rounds", "noise"),
    [(1, 5, {}), (3, 5, {}), (8, 6, {}), (3, 8, {"scale": 8}), (3, 5, {"drift": 0.1}), (1, 6, {"loads": 4})],
)
def test_equal_configurations_get_a_verdict_in_at_most_one_experiment_of_twenty(candidates, rounds, noise):
    assert share_with_a_verdict(candidates, rounds, **noise) <= 0.05


def share_found(candidates, trials=1000):
    dice = random.Random(1)
    documents = (
        comparison(
            experiment(
                noisy(dice, DEFAULT_ROUNDS),
                {n: noisy(dice, DEFAULT_ROUNDS, 100 if n else 50) for n in range(candidates)},
            )
        )
        for _ in range(trials)
    )
    return sum(one["candidates"][0]["verdict"] == "better" for one in documents) / trials


def test_a_halved_figure_is_found_in_nine_experiments_of_ten():
    assert share_found(1) >= 0.9


@pytest.mark.parametrize("values", [2, 5, 10**9], ids=["mostly ties", "some ties", "no ties"])
def test_p_is_that_of_scipy(values):
    stats = pytest.importorskip("scipy.stats")
    dice = random.Random(values)
    for _ in range(25):
        first, second = ([dice.randrange(values) for _ in range(dice.randint(2, 6))] for _ in range(2))
        ranks = stats.rankdata(first + second)
        groups = (ranks[: len(first)], ranks[len(first) :])
        theirs = stats.permutation_test(groups, lambda one, _other, axis: one.sum(axis), n_resamples=math.inf)
        p, is_lower = rank_test(first, second)
        assert float(p) == pytest.approx(theirs.pvalue)
        assert p > 0.5 or is_lower == (groups[0].mean() < groups[1].mean())


def test_p_is_exact_for_thirty_rounds():
    assert rank_test(range(30), range(30, 60)) == (Fraction(2, math.comb(60, 30)), True)
    assert rank_test([7] * 30, [7] * 30)[0] == 1
    # With two values it is Fisher's test: 20 or more of the 30 low figures fall to one group.
    tail = sum(math.comb(30, low) ** 2 for low in range(20, 31))
    assert rank_test([7] * 20 + [8] * 10, [7] * 10 + [8] * 20) == (Fraction(2 * tail, math.comb(60, 30)), True)


@pytest.mark.parametrize(("candidates", "least"), [(1, 4), (2, 5), (6, 5), (7, 6), (23, 6), (24, 7)])
def test_the_least_rounds_can_show_a_difference_and_one_fewer_cannot(candidates, least):
    assert least_rounds(candidates) == least_rounds(1, candidates) == least
    for rounds, verdict in ((least, "better"), (least - 1, "not shown")):
        document = comparison(experiment([9] * rounds, dict.fromkeys(range(candidates), [1] * rounds)))
        assert document["candidates"][0]["verdict"] == verdict


def test_each_candidate_gets_its_verdict_and_the_console_ends_with_the_winners_lines():
    given = experiment(USUAL, {"some": [15, 16, 17, 18, 19], "most": LOW, "bad": HIGH, "same": USUAL})
    document = comparison(given)
    assert {
        name: (one["verdict"], one["change_percent"], one["p"]) for name, one in document["candidates"].items()
    } == {
        "some": ("better", -22.7, 8 / 252),
        "most": ("better", -50, 8 / 252),
        "bad": ("worse", 100, 8 / 252),
        "same": ("not shown", 0, 1),
    }
    assert document["candidates"]["most"]["figures"] == LOW
    lines = verdict_lines(document)
    assert f"  most: better. {IDLE} is better: median 11 us against 22 us (-50%, p = 0.032)." in lines
    assert "more than 100 rounds" in lines[4]
    assert lines[-2:] == ["To keep most, put this in the inventory and run tune:", "rt_boot_nohz_full: false"]
    assert (document["runs"], document["seed"]) == (given["runs"], 1)


def test_the_advised_rounds_show_a_difference_that_holds():
    baseline, lower = [20, 22, 24, 26, 28], [17, 19, 21, 23, 25]
    document = comparison(experiment(baseline, {"a": lower}))
    rounds = document["candidates"]["a"]["rounds_to_show"]
    assert f"a new experiment of {rounds} rounds could show it" in verdict_lines(document)[-1]
    assert comparison(experiment((baseline * 20)[:rounds], {"a": (lower * 20)[:rounds]}))["winner"] == "a"


@pytest.mark.parametrize(
    ("idle", "loaded", "verdict", "deciding"),
    [(USUAL, LOW, "better", "loaded"), (LOW, HIGH, "worse", "loaded"), (HIGH, USUAL, "worse", "idle")],
)
def test_a_candidate_is_better_only_if_no_measurement_is_worse(idle, loaded, verdict, deciding):
    document = comparison(experiment({"idle": USUAL, "loaded": USUAL}, {"a": {"idle": idle, "loaded": loaded}}))
    assert [document["candidates"]["a"][key] for key in ("verdict", "measurement", "p")] == [verdict, deciding, 4 / 252]


@pytest.mark.parametrize(
    ("fields", "why"),
    [
        ({"finished": False}, "runs are missing"),
        ({"failures": {"a": "no boot\x1b"}}, "it failed: no boot?"),
        ({"failures": {"baseline": "no boot"}}, "the baseline failed"),
    ],
)
def test_part_of_an_experiment_is_not_tested(fields, why):
    document = comparison(experiment(USUAL, {"a": LOW}, **fields))
    assert (document["candidates"]["a"]["verdict"], document["candidates"]["a"]["p"]) == ("not shown", None)
    assert why in verdict_lines(document)[-1]


def test_a_failed_candidate_does_not_ease_the_others_test():
    document = comparison(experiment(USUAL, {"a": LOW, "b": []}, failures={"b": "no boot"}))
    assert document["candidates"]["a"]["p"] == 4 / 252


def test_pasted_lines_keep_their_values_and_start_no_template():
    variables = {"rt_sysctl": {"a.b": "no", "c": "x: y\n#z\x1b", "d": "{{ 6 * 7 }}"}, "rt_isolated_cpus": "010"}
    lines = inventory_lines(variables)
    assert all(line.isprintable() for line in lines)
    assert yaml.safe_load("\n".join(lines).replace("d: !unsafe ", "d: ")) == variables
    assert "  d: !unsafe '{{ 6 * 7 }}'" in lines


def test_a_winner_with_a_masked_secret_says_so():
    given = {**experiment(USUAL, {"a": LOW}), "candidates": {"a": {"rt_sysctl": {"a.b": MASK}}}}
    *_verdicts, advice, first, second = verdict_lines(comparison(given))
    assert f"with your secret in place of {MASK}" in advice
    assert yaml.safe_load(f"{first}\n{second}") == {"rt_sysctl": {"a.b": MASK}}


def test_a_metric_is_read_as_users_type_it():
    typed = {" MAX ": "max", "avg": "mean", "p99.9": "99.9", "99,9 %": "99.9", 99.99: "99.99", 99.0: "99", "P50": "50"}
    assert {value: read_metric(value) for value in typed} == typed
    for value in ("min", 100, 0, 0.99, "p999", -5, "nan", True, None, [99], ""):
        with pytest.raises(RtError, match=r"rt_compare_metric: .* is not max, mean or a percentile"):
            read_metric(value)


def run_with(**changes):
    quiet = {"avg_us": 2.5, "max_us": 90, "samples": 1000, "histogram": {"2": 990, "5": 9, "90": 1}}
    busy = {"avg_us": 3.5, "max_us": 8, "samples": 1000, "histogram": {"3": 980, "8": 20}, **changes}
    return {"tool": "cyclictest", "scenario": "idle", "max_us": 90, "threads": [quiet, busy]}


def test_a_runs_figure_is_that_of_its_worst_cpu():
    assert [figure_of(run_with(), metric) for metric in ("max", "mean", "50", "99.9")] == [90, 3.5, 3, 8]


@pytest.mark.parametrize(
    ("run", "metric", "why"),
    [
        (run_with(), "99.99", "1000 samples are too few"),
        (run_with(histogram={"3": 980}, max_us=900), "99", "beyond the histogram's end"),
        (run_with(histogram=None), "99", "no histogram"),
        (run_with(avg_us=None), "mean", "reports none"),
        ({**run_with(), "threads": []}, "mean", "only a maximum"),
    ],
)
def test_a_figure_that_a_run_does_not_support_is_refused(run, metric, why):
    with pytest.raises(RtError, match=rf"cyclictest \(idle\) gives no .*{why}"):
        figure_of(run, metric)
