import pytest
from ansible_collections.quietcore.linux.plugins.module_utils._errors import RtError
from ansible_collections.quietcore.linux.plugins.module_utils._measure.tools.round_trip import Tally
from ansible_collections.quietcore.linux.plugins.plugin_utils._options import read_options
from ansible_collections.quietcore.linux.plugins.plugin_utils._verify.gate import judge
from ansible_collections.quietcore.linux.plugins.plugin_utils._verify.limits import read_limits

RUN = {"tool": "round-trip", "scenario": "idle", "cpus": [3], "seconds": 10, "histogram_us": 400, "stop_us": None}


def verdict(limits, seconds=10, by_sockperf=False):
    tally = Tally(deadline_us=1000)
    for us in (100, 200, 1500):
        tally.add(us)
    tally.lost = 1
    if by_sockperf:
        tally.add_sockperf("No messages were received", "")
    raw = {"json": tally.summary([3]), "out": "", "err": "", "status": 0, "elapsed": seconds, "witness": {"smis": None}}
    given = {"rt_verify_tools": "round-trip", "rt_verify_round_trip": {"limits": limits}}
    raw.update(dict.fromkeys(("command", "load", "priority", "stopped_early")))
    return judge(RUN, raw, read_limits(read_options(given, given.get)), {})


@pytest.mark.parametrize(
    ("name", "value"), {"min_us": 100, "mean_us": 600, "median_us": 200, "max_us": 1500, "lost": 1, "missed": 2}.items()
)
def test_each_figure_passes_at_its_limit_and_fails_below(name, value):
    assert verdict({"lost": 1, name: value})[1:3] == ([], [])
    assert len(verdict({"lost": 1, name: value - 1}).excesses) == 1


def test_a_lost_packet_fails_a_maximum_and_a_short_run_fails_anything():
    assert verdict({"max_us": 9999}).excesses == ["round trip: 1 packet(s) were lost, over the limit of 0"]
    assert "covered only 4.0 s of 10 s" in verdict({"median_us": 9999}, seconds=4).doubts[0]


def test_a_log_that_is_cut_short_is_an_error():
    printed = "[Total Run] RunTime=3.0 sec; SentMessages=9; ReceivedMessages=9\n[Valid Duration] ReceivedMessages=2"
    with pytest.raises(RtError, match="cut off"):
        Tally(1000).add_sockperf(printed, "0, 1.0, 1.1, 100.0\n")


def test_a_count_that_is_only_a_lower_bound_meets_no_limit():
    assert verdict({"lost": 5}).doubts == []
    assert "at least 2 packet(s) were lost" in verdict({"lost": 5}, by_sockperf=True).doubts[0]
    assert verdict({"median_us": 9999}, by_sockperf=True).doubts == []
