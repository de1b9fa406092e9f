"""Judging a tool's output from a file."""

import json

import pytest

FRAME = "T: {0} ( 90{0}) P:95 I:200 C:  50000 Min:      2 Act:    3 Avg:    3 Max:{1:>8}\n"


@pytest.fixture
def judge(rt, tmp_path):
    def one(text, **variables):
        (tmp_path / "board.txt").write_text(text)
        return rt.verify(rt_verify_from=str(tmp_path / "board.txt"), **variables)

    return one


def frames(*maxima):
    return "".join(FRAME.format(thread, worst) for thread, worst in enumerate(maxima))


def test_the_same_gate_with_no_connection_and_every_report_says_so(rt, judge, tmp_path):
    assert "CPU 6: cyclictest measured 71 us, over the limit of 70 us. Report" in judge(frames(9, 71, 9)).error
    ran = judge(frames(9, 70, 9).replace("\n", "\r\n"))
    assert (ran.error, ran.requests, rt.report("latency")["imported"]) == ("", [], "board.txt")
    assert "[10 s, unknown load, 150,000 samples" in ran.text
    summary = rt.play("verify", "prepare_measuring", "judge", rt_verify_from=str(tmp_path / "board.txt"))
    assert (summary["passed"], summary["hosts"]["node1"]["imported"]) == (True, True)
    assert all("imported from board.txt" in (rt.folder / name).read_text() for name in ("junit.xml", "report.html"))


@pytest.mark.parametrize(
    ("text", "variables", "cause"),
    [
        (frames(9, 9), {}, "2 thread(s) and names no CPU, where 3"),
        (frames(9, 9, 9)[:-12], {}, "cut off"),
        ("hello", {}, "holds no result"),
        (frames(9, 9, 9), {"rt_isolated_cpus": "auto"}, "nothing says which CPUs"),
        ("WARN: Could not set CPU affinity to CPU #7\n" + frames(9, 9, 9), {}, "could not pin"),
        (frames(9, 9, 9).replace("50000", "    0"), {}, "no samples"),
        (
            json.dumps({"num_threads": 1, "thread": {"0": {"cycles": 9, "min": 1, "avg": 1, "max": 2, "cpu": 5}}}),
            {},
            "did not measure CPU 6-7",
        ),
    ],
)
def test_what_never_passes(rt, judge, text, variables, cause):
    assert cause in judge(text, **variables).error
    assert rt.report("latency")["passed"] is False


def test_a_capture_says_which_cpus_and_which_machine(rt, judge):
    assert not judge(frames(*[9] * 7), rt_isolated_cpus="auto", rt_sysroot=rt.capture()).error
    assert rt.report("latency")["machine"]["kernel"]["release"] == "6.1.0-9-amd64"


def test_it_cannot_stand_for_the_gate_of_a_rollout(rt):
    assert "has to measure" in rt.refusal(rt_verify_from="old.txt", rt_reboot_verify=True)
