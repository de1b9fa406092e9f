"""Spikes of tens of microseconds, and other traces that invite a wrong cause."""

from heapq import merge

import pytest
from ansible_collections.quietcore.linux.plugins.module_utils._machine.fixture import FixtureHost
from ansible_collections.quietcore.linux.plugins.module_utils._measure.stopped import last_wake_up
from ansible_collections.quietcore.linux.plugins.module_utils._measure.trace.events import parse
from ansible_collections.quietcore.linux.plugins.plugin_utils._verify import causes
from fake.traces import IDLE, IN_USER_CODE, Trace

BATCH = ("batch", 9_000_800, 120)


@pytest.fixture
def named(machine):
    def causes_in(us, *texts):
        events = list(merge(*(parse(text.encode()) for text in texts), key=lambda event: event.time))
        spike = last_wake_up(FixtureHost(str(machine.root)), events, 5, tool="cyclictest", us=us, usual_us=2)
        assert sum(part["us"] for part in spike["parts"]) == us
        return [share.what for share in causes._named(list(map(causes.Share, spike["parts"])), us)]

    return causes_in


def behind(task):
    return Trace().cycles(3).sleep(task=task)


def test_a_slow_wake_up_is_not_the_firmwares_doing(named):
    trace = behind(IDLE).wake()
    assert named(trace.end(after=25), trace.text) == []


def test_the_time_that_recording_a_stack_takes_is_no_cause(named):
    trace = behind(BATCH).add("local_timer_entry: vector=236", 199)
    trace.add("hrtimer_expire_entry: hrtimer=02 function=tick_nohz_handler now=1")
    trace.add("\n => ".join(["<stack trace>", *IN_USER_CODE]), 18).add("hrtimer_expire_exit: hrtimer=02")
    assert named(trace.wake().end(), trace.text) == []


def test_a_normal_threads_timer_slack_is_no_stall(named):
    trace = behind(IDLE).wake(late=51)
    late = trace.end()
    assert named(late, trace.text) == ["a stall in which the CPU ran nothing"]
    assert named(late, trace.text.replace(f" expires={trace.due}", f" expires={trace.due + 50}")) == []


def test_a_thread_that_still_sleeps_is_not_throttled(named):
    trace = behind(BATCH).interrupt(61, "eth0", 1, after=200).wake(late=900)
    assert named(trace.end(), trace.text) == []


@pytest.mark.parametrize(("priority", "what"), [(4, ["RT throttling"]), (120, []), (-1, [])])
def test_only_a_fifo_or_round_robin_thread_meets_rt_throttling(named, priority, what):
    trace = behind(IDLE).wake(preempts=False)
    assert named(trace.end(after=50_000), trace.text.replace("prio=4", f"prio={priority}")) == what


def test_an_idle_state_is_also_named_where_another_cpu_wakes_the_thread(named, machine):
    machine["sys/devices/system/cpu/cpu5/cpuidle/state3/name"] = "C6"
    machine["sys/devices/system/cpu/cpu5/cpuidle/state3/latency"] = 133
    trace = behind(IDLE).add("cpu_idle: state=3 cpu_id=5")
    other = Trace(cpu=0, time=trace.due, task=IDLE).add("sched_wakeup: comm=cyclictest pid=501 prio=4 target_cpu=005")
    trace.add("cpu_idle: state=4294967295 cpu_id=5", 330)
    assert named(trace.end(), trace.text, other.text) == ["a stall in which the CPU ran nothing (idle state C6)"]


@pytest.mark.parametrize(("flags", "sender"), [("d..1.", " (sent by batch)"), ("d.h1.", ""), ("d..s1..", "")])
def test_an_ipi_from_an_interrupt_is_not_sent_by_the_thread_that_it_came_upon(named, flags, sender):
    trace = behind(IDLE)
    other = Trace(cpu=0, time=trace.due - 5, task=BATCH).add("ipi_send_cpu: cpu=5 callsite=x callback=x")
    trace.add("call_function_entry: vector=252", 198).add("call_function_exit: vector=252", 700).wake()
    assert named(trace.end(), trace.text, other.text.replace("d..1.", flags)) == [f"the IPI function call{sender}"]


def test_a_name_that_looks_like_the_kernels_remark_is_only_text(named):
    trace = behind(("a\n##### CPU 1", 9_000_700, 0)).wake(preempts=False)
    trace.lines.append("##### CPU 1 buffer started ####")
    assert named(trace.end(after=900), trace.text) == ["thread a?##### CPU 1 (real-time 99)"]
