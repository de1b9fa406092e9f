"""However an output is saved, cut or mixed with other lines, it gives the same verdict or is refused."""

import json
import re

import corpus
import pytest
from ansible_collections.quietcore.linux.plugins.module_utils._errors import RtError
from ansible_collections.quietcore.linux.plugins.module_utils._measure.tools import parsing
from ansible_collections.quietcore.linux.plugins.plugin_utils._verify.gate import judge_evidence
from ansible_collections.quietcore.linux.plugins.plugin_utils._verify.limits import Limits
from fake import saved_outputs as saved
from hypothesis import given, seed, settings
from hypothesis import strategies as st

LIMIT = 25
REFUSED = "refused"
QUICK = settings(max_examples=60, database=None, deadline=None)
WORST = st.sampled_from([11, LIMIT, LIMIT + 1, 900, 120_000])
FOREIGN_LINES = st.one_of(
    st.sampled_from(
        [
            "[  61.234567] usb 1-1: reset high-speed USB device number 2",
            "oslat follows tomorrow (ns)",
            "$ cyclictest -N -a 6-7",
            "0",
            '"max": 1,',
            "Maximum: 1 1 (us)",
            "Max Latency: 1us",
            "# Max Latencies: 00001 00001",
            "max:          1         1         1         1",
            saved.status(1, 1).strip(),
        ]
    ),
    st.text(max_size=30),
)


def verdict(text, seconds=0, limit=LIMIT, cpus=(6, 7)):
    """Return whether the output passes and its maximum, or REFUSED where it is not trusted."""
    try:
        evidence = parsing.parse(None, text)
    except RtError:
        return REFUSED
    wanted = {"tool": evidence["tool"], "scenario": "idle", "cpus": list(cpus), "seconds": seconds}
    entry, doubts, excesses, _over_us = judge_evidence(wanted, evidence, Limits({evidence["tool"]: limit}, {}, {}))
    return REFUSED if doubts else (not excesses, entry["max_us"])


@pytest.mark.parametrize("layout", saved.RUNS)
def test_every_form_gives_the_same_evidence(layout):
    assert verdict(layout(900)) == (False, 900)
    for name, form in saved.FORMS.items():
        assert parsing.parse(None, form(layout(900))) == parsing.parse(None, layout(900)), name


@corpus.each("measurements/*-*")
def test_real_output_gives_its_figures_in_every_form(path):
    expected = json.loads(path.with_name("expected.json").read_text())[path.name]
    for name, form in saved.FORMS.items():
        text = form(path.read_text())
        if expected.get("incomplete"):
            assert verdict(text) == REFUSED, name
            continue
        evidence = parsing.parse(None, text)
        assert (evidence["tool"], evidence["max_us"]) == (expected["tool"], expected["max"]), name
        assert [thread["max_us"] for thread in evidence["threads"]] == (expected["per_thread_max"] or []), name
        assert (evidence["completed"] is False) == expected.get("stopped_early", False), name
        assert evidence["floor_us"] == expected.get("threshold", evidence["floor_us"]), name


@corpus.each("measurements/*-*")
@seed(1)
@settings(QUICK, max_examples=25)
@given(data=st.data())
def test_real_output_over_the_limit_never_passes_once_cut_or_split(path, data):
    expected, text = json.loads(path.with_name("expected.json").read_text())[path.name], path.read_text()
    cpus = expected.get("cpus") or range(len(expected.get("per_thread_max") or [0]))
    place = len(text) - data.draw(st.integers(0, min(len(text), 2000)))
    for changed in (text[:place], f"{text[:place]}{data.draw(FOREIGN_LINES)}\n{text[place:]}"):
        outcome = verdict(changed, limit=(expected.get("max") or 2) - 1, cpus=cpus)
        assert outcome == REFUSED or not outcome[0]


@pytest.mark.parametrize("layout", saved.RUNS)
@pytest.mark.parametrize("worst", [11, 120_000])
def test_a_cut_anywhere(layout, worst):
    text = layout(worst)
    for end in range(len(text)):
        assert verdict(text[:end], seconds=60) in (REFUSED, (worst <= LIMIT, worst)), text[:end]


@pytest.mark.parametrize("layout", [saved.frames, saved.timerlat_top])
def test_with_no_duration_to_go_by_only_a_cut_at_the_very_end_of_a_frame_is_a_shorter_run(layout):
    text = layout(900)
    ends = {redraw.start() - newline for redraw in re.finditer(r"\x1b(c|\[4A)", text) for newline in (0, 1)}
    assert {end for end in range(len(text)) if verdict(text[:end]) not in (REFUSED, (False, 900))} <= ends


@pytest.mark.parametrize("layout", saved.RUNS)
@seed(2)
@QUICK
@given(worst=WORST, line=FOREIGN_LINES, data=st.data())
def test_a_line_between_any_two(layout, worst, line, data):
    lines = layout(worst).split("\n")
    lines.insert(data.draw(st.integers(0, len(lines))), line)
    assert verdict("\n".join(lines)) in (REFUSED, (worst <= LIMIT, worst))


@pytest.mark.parametrize("layout", saved.RUNS)
@pytest.mark.parametrize("message", ["[  61.234567] usb 1-1: reset\n", "\n"])
def test_a_kernel_message_inside_any_line(layout, message):
    text = layout(900)
    for place in range(len(text)):
        assert verdict(text[:place] + message + text[place:]) in (REFUSED, (False, 900)), text[:place]


@pytest.mark.parametrize("layout", saved.RUNS)
@seed(3)
@QUICK
@given(worst=WORST, prefix=st.text(st.characters(min_codepoint=32, max_codepoint=126), max_size=20))
def test_any_prefix_on_every_line(layout, worst, prefix):
    text = saved.prefixed(layout(worst), lambda number: prefix.replace("%", str(number)))
    assert verdict(text) in (REFUSED, (worst <= LIMIT, worst))


@pytest.mark.parametrize("bad", saved.RUNS)
def test_a_run_over_the_limit_is_not_hidden_by_another_in_the_same_file(bad):
    for good in saved.RUNS:
        for tag in ("", "[guest2] ", "other: "):
            over = saved.prefixed(bad(900), lambda _number, tag=tag: tag)
            for text in (over + good(11), good(11) + over):
                assert verdict(text) in (REFUSED, (False, 900)), text
