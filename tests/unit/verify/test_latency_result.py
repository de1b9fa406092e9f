import json
import random

import corpus
import pytest
from ansible.errors import AnsibleFilterError
from ansible_collections.quietcore.linux.plugins.filter.latency_result import latency_result
from fake import outputs


@corpus.each("measurements/*-*")
@pytest.mark.parametrize(
    "handling",
    [str, str.strip, lambda text: text.replace("\n", "\r\n"), lambda text: text.replace("\n", "\r")],
    ids=["whole", "stripped", "crlf", "cr"],
)
def test_real_output(path, handling):
    expected, text = json.loads(path.with_name("expected.json").read_text())[path.name], handling(path.read_text())
    if expected.get("incomplete"):
        with pytest.raises(AnsibleFilterError, match="no result"):
            latency_result(text)
        return
    result = latency_result(text)
    assert (result["tool"], result["max_us"]) == (expected["tool"], expected["max"])
    assert [thread["max_us"] for thread in result["threads"]] == (expected["per_thread_max"] or [])
    assert [thread["cpu"] for thread in result["threads"]] == expected.get("cpus", [None] * len(result["threads"]))


@pytest.mark.parametrize("layout", outputs.LAYOUTS)
def test_a_final_result_that_is_cut_short_is_an_error_and_never_a_lower_maximum(layout):
    chance = random.Random(layout.__name__)
    for _round in range(8):
        maxima = [chance.randint(5, 10 ** chance.randint(1, 7)) for _thread in range(chance.randint(1, 5))]
        text = layout(maxima)
        assert latency_result(text)["max_us"] == latency_result(text.strip())["max_us"] == max(maxima)
        # Output that ends before its final result has begun is that of a shorter run, which no parser can tell.
        begins = {
            outputs.cyclictest_frames: "policy:",
            outputs.cyclictest_histogram: "# Histogram\n",
            outputs.timerlat_top: "   Timer Latency",
        }.get(layout, "")
        for end in range(text.rindex(begins) + len(begins) if begins else 0, len(text)):
            try:
                result = latency_result(text[:end])
            except AnsibleFilterError:
                continue
            assert result["max_us"] == max(maxima), text[:end]


def test_the_shape_of_a_result():
    thread = {"cpu": 2, "min_us": 3, "avg_us": 3.5, "max_us": 12, "samples": 10}
    assert latency_result(outputs.cyclictest_json([12])) == {"tool": "cyclictest", "max_us": 12, "threads": [thread]}


def test_threads_keep_their_order_in_json_with_sorted_keys():
    maxima = list(range(20, 32))
    text = json.dumps(json.loads(outputs.cyclictest_json(maxima)), sort_keys=True)
    assert [thread["max_us"] for thread in latency_result(text)["threads"]] == maxima


def test_any_other_tool():
    assert latency_result("worst: 2500ns\nworst: 900ns", pattern=r"worst: (\d+)ns", unit="ns")["max_us"] == 2.5
    assert latency_result('{"a": [{"max": 0.25}]}', json_key="a.0.max", unit="ms")["max_us"] == 250


@pytest.mark.parametrize("text", ["", "cyclictest V 2.40\nUsage:\ncyclictest <options>", "{}", None])
def test_no_result(text):
    with pytest.raises(AnsibleFilterError):
        latency_result(text)


WORST = r"worst: (\d+)"


@pytest.mark.parametrize(
    ("text", "pattern", "worst"),
    [
        ("worst: 1.23457e+06", WORST, 1234570),
        ("worst: 12.7 us", WORST, 12.7),
        ("worst: 12, best: 3.", WORST, 12),
        ("it was 41.", r"was (\d+)", 41),
        ("max 1.5 us", r"(\d+) us", 1.5),
        ("max 1e3 us", r"(\d+) us", 1000),
        ("worst: 1234", r".*(\d)", 1234),
        ("cpu2,3,45,100", r"^cpu\d,\d+,(\d+)", 45),
        ("worst:   7", r"worst:( *\d+)", 7),
    ],
)
def test_a_pattern_takes_the_whole_number(text, pattern, worst):
    assert latency_result(text, pattern=pattern)["max_us"] == worst


@pytest.mark.parametrize(
    ("text", "pattern"),
    [
        *((f"worst: {figure}", WORST) for figure in ("1,234", "1 234", "1'234", "1_234", "1.234.567", "1,5", "0x4d2")),
        ("worst: 1\u202f234", WORST),
        ("worst: 2 ms", WORST),
        ("worst: 1,234", r"worst: (\S+)"),
        ("worst: -5", r"worst: (\S+)"),
        ("worst: nan", r"worst: (\S+)"),
        ("max 1,234 us", r"(\d+) us"),
        ("max 1 234 us", r"(\d+) us"),
    ],
)
def test_part_of_a_number_is_an_error(text, pattern):
    with pytest.raises(AnsibleFilterError):
        latency_result(text, pattern=pattern)


@pytest.mark.parametrize("user", [("500", "8", "8", "12"), ("0", "-", "-", "-")])
def test_the_sample_that_stopped_rtla_counts(user):
    rows = zip(("count:", "min:", "avg:", "max:"), (501, 2, 2, 140), (501, 5, 5, 150), user)
    table = "".join(f"{name:<6}{irq:>9}{thread:>10}{own:>10}\n" for name, irq, thread, own in rows)
    text = f"# RTLA timerlat histogram\nIndex   IRQ-002   Thr-002   Usr-002\n{table}rtla timerlat hit stop tracing\n"
    assert latency_result(text)["max_us"] == 150


def test_a_unit_is_applied_or_refused():
    assert latency_result(outputs.cyclictest_frames([7400]), unit=" NS")["max_us"] == 7.4
    for text, unit in ((outputs.cyclictest_json([9]), "ns"), (outputs.oslat([9]), "ns"), (outputs.oslat([9]), "s")):
        with pytest.raises(AnsibleFilterError, match="unit="):
            latency_result(text, unit=unit)


@pytest.mark.parametrize("first", outputs.LAYOUTS)
@pytest.mark.parametrize("second", outputs.LAYOUTS)
def test_one_run_in_a_log_never_hides_another(first, second):
    for text in (first([210]) + second([14]), first([14]) + second([210])):
        try:
            assert latency_result(text)["max_us"] == 210
        except AnsibleFilterError as error:
            assert "several runs" in str(error) or first is outputs.cyclictest_json
