"""What a saved output has to show before it passes, and what the report says where it shows nothing."""

import shutil

import pytest
from fake import saved_outputs as saved

ONE = saved.status(0, 11, samples=240_000)
STOP = "oslat V 2.60\nTest starts...\noslat: Trace threshold (6 us) triggered on cpu 7 with {} us!\n"


@pytest.fixture
def judge(rt, tmp_path):
    def one(text, encoding="utf-8", **variables):
        (tmp_path / "saved.txt").write_text(text, encoding=encoding)
        given = {"rt_verify_from": str(tmp_path / "saved.txt"), "rt_verify_cpus": 7, "rt_max_latency_us": 25}
        error = rt.verify(**{**given, "rt_verify_duration": None, **variables}).error
        assert rt.report("latency")["passed"] is (not error)
        return error

    return one


@pytest.fixture
def run(rt):
    return lambda: rt.report("latency")["runs"][0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (saved.hwlatdetect(None, threshold=80), "could see no latency below 80 us, and the limit is 25 us"),
        (saved.hwlatdetect(None, cpus="0"), "did not measure CPU 7: it ran on CPU 0"),
        (saved.hwlatdetect(None, cpus="0-7", seconds=3), "did not measure CPU 7: it ran on CPU 1-3"),
        *(
            (f"$ {command}\n{ONE}", "did not measure CPU 7: it ran on CPU 0")
            for command in ("cyclictest -a 0", "sudo cyclictest -qma0 | tee x", "taskset -c 0 /bin/cyclictest -q")
        ),
        (f"$ cyclictest -m -p 80 --mainaffinity=7\n{ONE}", "no thread shows a pin"),
        (f"$ cyclictest -a 0\n{ONE}$ cyclictest -a 7\n", "it ran on CPU 0"),
        (saved.cyclictest_json(11, {"cpu": -1}), "no thread shows a pin"),
        (ONE + "# Break value: 22\n", "ended early: it stopped at a latency of 22 us"),
        (ONE + "# Break value: 90\n", "measured 90 us, over the limit"),
        (STOP.format(7), "ended early: it stopped at a latency of 7 us"),
        (STOP.format("6.350"), "ended early: it stopped at a latency of 6.350 us"),
        (saved.cyclictest_json(11, return_code=1), "ended early: its return_code is 1"),
        (saved.cyclictest_json(11, {"cycles": 2000}), "ended early: it ran for 1.0 s of the 60 s"),
        (f"$ cyclictest -a 7 -D 1h\n^C{ONE}", "ended early: it ran for 120.0 s of the 3600 s"),
        (f"$ cyclictest -a 7 -l 1000000\n{ONE}", "ended early: it ran for 120.0 s of the 500 s"),
        (saved.oslat(11, seconds="2.000"), "ended early: it ran for 2.0 s of the 60 s"),
        (saved.hwlatdetect(11).replace("test finished", "^Cinterrupted\ntest finished"), "it was interrupted"),
        (saved.timerlat_top(11) + "rtla timerlat hit stop tracing\n", "ended early"),
        ("# rtla timerlat hist -c 6-7 -d 1h\n" + saved.timerlat_histogram(11), "60.0 s of the 3600 s"),
        (saved.frames(900).replace("900", "9[  61.2] usb 1-1: reset\n00"), "line 12 of the output of cyclictest"),
        (saved.frames(900).replace("900", "9\n00"), "line 12 of the output of cyclictest"),
        (saved.oslat(900).replace("3 900", "3 9[  61.2] usb 1-1: reset\n00"), "line 14 of the output of oslat"),
        (saved.histogram(11).replace("000003 119999", '"000003 119999"'), "line 2 of the output of cyclictest"),
        (saved.timerlat_top(900).replace("900", "9\n00"), "line 10 of the output of rtla-timerlat"),
        (saved.cyclictest_json(11, {"histogram": {"3": "many"}}), '"histogram" of thread 0 does not map'),
        (saved.cyclictest_json(11, {"histogram": {"low": 9}}), '"histogram" of thread 0 does not map'),
        (saved.cyclictest_json(11, {"histogram": [9]}), '"histogram" of thread 0 does not map'),
        (saved.cyclictest_json("11"), "\"max\" of thread 1 is '11', where a number belongs"),
        ("T: 0 ( 5120) " * 25_000, "line 1 of the output of cyclictest"),
        (saved.prefixed(saved.quiet(900), lambda _number: "a: ") + saved.frames(11), "line 2 of the output"),
    ],
    ids=lambda value: value[-40:],
)
def test_what_contradicts_the_inventory_or_is_damaged_fails(judge, text, cause):
    assert cause in judge(text)


def test_the_report_has_the_cpu_that_was_measured(judge, run):
    assert judge(f"$ cyclictest -a 0\n{ONE}")
    assert (run()["cpus"], run()["threads"][0]["cpu"]) == ([0], 0)


@pytest.mark.parametrize(
    ("text", "variables", "assumed"),
    [
        (ONE, {}, ["that it ran on CPU 7", "that it ran to its end"]),
        (f"$ cyclictest -q -a 7 -D 2m\n{ONE}", {}, []),
        (f"$ cyclictest -q $PINS\n{ONE}", {}, ["that it ran on CPU 7", "that it ran to its end"]),
        (f"cyclictest -a 0 will follow\n{ONE}", {}, ["that it ran on CPU 7", "that it ran to its end"]),
        (saved.cyclictest_json(11), {"rt_verify_scenarios": "cpu"}, ["that it ran under the load cpu"]),
        (saved.oslat(11), {"rt_verify_duration": "1m", "rt_verify_tools": "OSLAT"}, []),
        (saved.hwlatdetect(None, threshold=25, cpus="None"), {}, ["that it ran on CPU 7"]),
        (
            saved.histogram(11),
            {"rt_verify_cpus": "6-7", "rt_verify_duration": "1m"},
            [
                "that it ran on CPU 6-7",
                "that it ran for 60 s",
                "that it ran to its end",
                "that its figures are microseconds",
            ],
        ),
        (
            "Max Latency: Below threshold\nSamples recorded: 0\n",
            {},
            [
                "that it ran on CPU 7",
                "that it ran long enough",
                "that it ran to its end",
                "that it could see a latency of 25 us",
            ],
        ),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_what_the_output_does_not_show_is_named_as_assumed(judge, run, text, variables, assumed):
    assert (judge(text, **variables), run()["assumed"]) == ("", assumed)


def test_a_live_run_assumes_nothing(rt, run):
    rt.settle()
    assert (rt.verify().error, run()["assumed"]) == ("", [])


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"rt_verify_tools": "cyclictest"}, "it is the output of oslat, and rt_verify_tools asks for cyclictest"),
        ({"rt_verify_tools": "oslat,cyclictest"}, "answers for one tool and one load"),
        ({"rt_verify_scenarios": "idle,cpu"}, "answers for one tool and one load"),
        ({"rt_verify_limits_us": {"cyclictest": 5}}, "this tool is not run"),
    ],
)
def test_one_file_answers_for_one_tool_and_one_load(judge, variables, cause):
    assert cause in judge(saved.oslat(11), **variables)
    assert not judge(saved.oslat(11))


@pytest.mark.parametrize("layout", [layout for layout in saved.RUNS if layout is not saved.histogram])
def test_a_duration_is_checked_where_the_user_has_set_one(judge, run, layout):
    assert "s of 43200 s" in judge(layout(11), rt_verify_cpus="6-7", rt_verify_duration="12h")
    assert not judge(layout(11), rt_verify_cpus="6-7", rt_verify_duration="1m")
    assert run()["elapsed"] == pytest.approx(60, abs=0.1)


def test_one_sample_is_no_long_run_even_where_no_interval_shows(judge):
    footer = "# Total: 000000001\n# Min Latencies: 00003\n# Avg Latencies: 00003\n# Max Latencies: 00003\n"
    assert "took only 1 samples" in judge(footer, rt_verify_duration="12h")
    assert not judge(footer)


@pytest.mark.parametrize(
    "text", [saved.oslat_json(3350, buckets=("0.200", "0.400")), saved.oslat(3.35, buckets=("0.200", "0.400"))]
)
def test_oslat_with_buckets_of_nanoseconds(judge, run, text):
    assert not judge(text)
    thread = run()["threads"][1]
    assert (thread["max_us"], thread["samples"], thread["histogram"]) == (3.35, 1000, {"1": 900})


def test_the_last_bucket_of_oslat_proves_no_percentile(judge):
    assert "99th percentile" in judge(saved.oslat_json(20), rt_verify_percentile_limits_us={99: 10})


def test_nanoseconds_of_cyclictest_show_in_its_columns_or_its_command(judge, run):
    assert (judge(saved.status(0, 7400, wide=8)), run()["max_us"]) == ("", 7.4)
    footer = "# Min Latencies: 03000\n# Avg Latencies: 03000\n# Max Latencies: 07400\n"
    assert (judge(f"$ cyclictest -a7 -N -h 9\n{footer}"), run()["max_us"]) == ("", 7.4)
    assert "measured 7400 us" in judge(f"$ cyclictest -a7 -N\n{saved.status(0, 7400)}")
    assert "measured 7400 us" in judge(f"$ cyclictest -a7 -N\n{footer.replace('03000', '00003')}")


def test_damage_to_an_earlier_frame_does_no_harm(judge, run):
    text = saved.frames(11).replace("C:  80000", "C:  80[  61.2] usb 1-1: reset\n000")
    assert (judge(text, rt_verify_cpus="6-7"), run()["max_us"]) == ("", 11)


def test_a_file_from_powershell_is_read_and_kept(rt, judge, run):
    assert (judge(ONE, encoding="utf-16"), run()["files"]) == ("", ["cyclictest-unknown.txt"])
    assert (rt.folder / "node1/runs/default/raw/cyclictest-unknown.txt").read_text() == ONE


def test_the_kept_copy_of_a_consoles_log_holds_no_password(judge, rt):
    assert judge(f"[    0.0] Kernel command line: ro rd.iscsi.password=HUSH\n{ONE}") == ""
    kept = (rt.folder / "node1/runs/default/raw/cyclictest-unknown.txt").read_text()
    assert kept == f"[    0.0] Kernel command line: ro rd.iscsi.password=********\n{ONE}"


@pytest.mark.parametrize(("start", "encoding"), [("\0", "utf-8"), ("\0\0", "utf-8"), ("", "utf-16-be"), ("", "utf-32")])
def test_zero_bytes_hide_no_result(judge, run, start, encoding):
    assert (judge(f"{start}login: joe\n{ONE}", encoding=encoding), run()["max_us"]) == ("", 11)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (saved.oslat_json(11).replace('"cpu": 6', '"cpu": -1').replace('"cpu": 7', '"cpu": -1'), "shows a pin"),
        (saved.cyclictest_json(11, {"histogram": {"3": 0.5}}), '"histogram" of thread 0 does not map'),
        (saved.timerlat_histogram(11).replace("Thr-007\n", "Thr-007\n\u0663 1 1 1 1\n"), "cut off or damaged"),
    ],
    ids=["no pin", "half a sample", "an Arabic digit"],
)
def test_an_odd_output_leaves_the_record_of_runs_whole(judge, text, cause):
    assert cause in judge(text)
    assert judge(ONE, rt_verify_baseline="previous") == ""


def test_a_histogram_cut_before_its_overflows_proves_no_percentile(judge):
    whole = saved.histogram(20).replace("Overflows: 00000 00001", "Overflows: 00000 90000")
    for text in (whole, whole.partition("# Histogram Overflows")[0]):
        assert "99th percentile" in judge(text, rt_verify_cpus="6-7", rt_verify_percentile_limits_us={"99": 10})


def test_a_copied_machine_that_names_no_kernel_gives_a_report_that_opens(judge, rt, machine, tmp_path):
    dump = tmp_path / "dump"
    shutil.copytree(machine.root / "sys/devices/system", dump / "sys/devices/system", symlinks=True)
    for _run in range(2):
        assert judge(ONE, rt_sysroot=str(dump), rt_verify_baseline="previous") == ""
    assert rt.report("latency")["machine"]["kernel"]["release"] is None
    assert not rt.step("rebuild_page", groups={"all": ["node1"], "rt_hosts": ["node1"]}).error
    assert "PREEMPT_RT" not in (rt.folder / "report.html").read_text()
