"""Splitting a traced spike into what took the time, on invented traces of each shape."""

import sys
from collections import Counter
from heapq import merge

import pytest
from ansible_collections.quietcore.linux.plugins.module_utils._machine.fixture import FixtureHost
from ansible_collections.quietcore.linux.plugins.module_utils._measure.stopped import last_wake_up
from ansible_collections.quietcore.linux.plugins.module_utils._measure.trace.events import parse, unbroken_runs
from ansible_collections.quietcore.linux.plugins.module_utils._measure.trace.waits import stretches_of, waits_in
from fake.traces import IDLE, IN_USER_CODE, TOOL, Trace

HOG, BATCH = ("hog", 9_000_700, 0), ("batch", 9_000_800, 120)


@pytest.fixture
def split(machine):
    def spike_in(us, *traces):
        texts = [one if isinstance(one, str) else one.text for one in traces]
        events = list(merge(*(parse(text.encode()) for text in texts), key=lambda event: event.time))
        return last_wake_up(FixtureHost(str(machine.root)), events, 5, tool="cyclictest", us=us, usual_us=6)

    return spike_in


def shares(spike):
    totals = Counter()
    for part in spike["parts"]:
        totals[part["kind"], part["name"]] += part["us"]
    assert sum(totals.values()) == spike["us"]
    return {name: us for name, us in totals.most_common() if us > 20}


def largest(spike):
    return max(spike["parts"], key=lambda part: part["us"])


def behind(task):
    """Return a trace in which the tool sleeps while this task has its CPU."""
    return Trace().cycles(3).sleep(task=task)


def test_a_thread_and_an_interrupt_within_it_each_get_their_time(split):
    trace = behind(HOG).wake(preempts=False).interrupt(61, "eth0 rx", 300, after=400)
    spike = split(trace.end(after=250), trace)
    assert shares(spike) == {("thread", "hog"): 651, ("irq", "eth0 rx"): 300}
    assert (largest(spike)["priority"], spike["silent_us"], spike["cpu"]) == (99, 400, 5)


def test_a_thread_that_raises_its_own_priority_and_changes_its_name_is_blamed_as_it_left(split):
    trace = behind(("chrt", HOG[1], 120)).wake(preempts=False)
    trace.task = HOG
    assert shares(split(trace.end(after=900), trace)) == {("thread", "hog"): 901}


@pytest.mark.parametrize("usual_priority", [120, 89])
@pytest.mark.parametrize("ticks", [0, 3])
def test_a_thread_that_raises_its_priority_and_lowers_it_again_is_blamed_without_one(split, usual_priority, ticks):
    trace = behind(("hog", HOG[1], usual_priority)).wake(preempts=False)
    for _tick in range(ticks):
        trace.add("local_timer_entry: vector=236", 4000).add("local_timer_exit: vector=236")
    spike = split(trace.end(after=900), trace)
    assert (list(shares(spike)), "priority" in largest(spike)) == ([("thread", "hog")], False)


def test_such_a_thread_is_also_blamed_where_another_cpu_wakes_the_tool(split):
    trace = behind(BATCH)
    other = Trace(cpu=0, time=trace.due, task=IDLE).add("sched_wakeup: comm=cyclictest pid=501 prio=4 target_cpu=005")
    assert list(shares(split(trace.end(after=50_000), trace, other))) == [("thread", "batch")]


def test_an_interrupts_thread_counts_as_its_device(split):
    trace = behind(("irq/61-eth0", 61, 1)).wake(preempts=False)
    part = largest(split(trace.end(after=900), trace))
    assert (part["kind"], part["irq"], part["name"]) == ("irq", 61, "eth0")


def test_a_lesser_thread_that_does_not_give_way_is_in_a_kernel_section(split):
    trace = behind(BATCH).wake(stack=(*IN_USER_CODE, "_raw_spin_lock", "clear_huge_page", "handle_mm_fault"))
    part = largest(split(trace.end(after=900), trace))
    assert (part["kind"], part["name"], part["function"], part["us"]) == ("kernel", "batch", "clear_huge_page", 900)


@pytest.mark.parametrize(("task", "us"), [(IDLE, 50_000), (BATCH, 50_001)])
def test_a_ready_thread_for_which_nothing_is_asked_to_give_way_is_throttled(split, task, us):
    """The timer of the next period ends the throttling, and asks the task to give way."""
    trace = behind(task).wake(preempts=False).add("local_timer_entry: vector=236", 50_000)
    trace.must_yield = True
    trace.add("local_timer_exit: vector=236")
    assert shares(split(trace.end(), trace)) == {("throttling", "rt"): us}


@pytest.mark.parametrize(
    ("event", "must_yield", "kind"),
    [("reschedule", True, "throttling"), ("local_timer", False, "throttling"), ("local_timer", True, "stall")],
)
def test_a_request_to_give_way_that_has_been_dealt_with_means_throttling(split, event, must_yield, kind):
    trace = behind(BATCH).wake(stack=IN_USER_CODE)
    trace.must_yield = must_yield
    trace.add(f"{event}_entry: vector=1", 50_000).add(f"{event}_exit: vector=1")
    assert largest(split(trace.end(), trace))["kind"] == kind


def test_what_holds_up_a_lesser_task_is_no_cause_while_the_tool_is_throttled(split):
    trace = behind(BATCH).wake(preempts=False, stack=(*IN_USER_CODE, "do_sys_poll")).interrupt(61, "eth0", 1, after=900)
    trace.must_yield = True
    trace.interrupt(61, "eth0", 1).interrupt(61, "eth0", 1, after=5000)
    assert list(shares(split(trace.end(), trace))) == [("throttling", "rt")]


@pytest.mark.parametrize(
    ("task", "stack", "kind"),
    [
        (IDLE, (), "stall"),
        (BATCH, IN_USER_CODE, "stall"),
        (BATCH, (*IN_USER_CODE, "irqentry_exit_to_user_mode", "asm_sysvec_call_function_single"), "stall"),
        (BATCH, (*IN_USER_CODE, "_raw_spin_unlock_irqrestore", "mgag200_update"), "kernel"),
        (BATCH, (*IN_USER_CODE, "copy_page"), "unknown"),
        (BATCH, (), "unknown"),
    ],
)
def test_a_late_timer_is_blamed_only_where_its_stack_shows_why(split, task, stack, kind):
    trace = behind(task).wake(late=900, stack=stack)
    part = largest(split(trace.end(), trace))
    assert (part["kind"], part["us"]) == (kind, 900)


@pytest.mark.parametrize(("late", "name"), [(150, "C6"), (900, "")])
def test_an_idle_state_is_named_only_if_leaving_it_can_take_that_long(split, machine, late, name):
    machine["sys/devices/system/cpu/cpu5/cpuidle/state3/name"] = "C6"
    machine["sys/devices/system/cpu/cpu5/cpuidle/state3/latency"] = 133
    trace = behind(IDLE).add("cpu_idle: state=3 cpu_id=5").wake(late=late)
    assert shares(split(trace.end(), trace)) == {("stall", name): late}


def test_a_machine_that_stops_in_a_tick_is_not_blamed_on_the_tick(split):
    trace = behind(IDLE).add("local_timer_entry: vector=236", 198)
    trace.add("hrtimer_expire_entry: hrtimer=02 function=tick_nohz_handler now=1")
    trace.add("hrtimer_expire_exit: hrtimer=02", 80_000).wake()
    assert shares(split(trace.end(), trace)) == {("stall", ""): 80_000}


def test_an_ipi_is_named_with_its_function_and_its_sender(split, machine):
    machine["proc/9000900/cgroup"] = "0::/system.slice/backup.service"
    trace = behind(IDLE)
    sender = Trace(cpu=0, time=trace.due - 5, task=("backup", 9_000_900, 120))
    sender.add("ipi_send_cpumask: cpumask=00000000,00000020 callsite=on_each_cpu callback=x")
    sender.add("ipi_send_cpu: cpu=6 callsite=another_cpu callback=x")
    trace.add("call_function_entry: vector=252", 198).add("csd_function_entry: func=do_flush_tlb_all, csd=03")
    trace.add("csd_function_exit: func=do_flush_tlb_all, csd=03", 700).add("call_function_exit: vector=252").wake()
    part = largest(split(trace.end(), trace, sender))
    assert (part["kind"], part["function"]) == ("ipi", "do_flush_tlb_all")
    assert (part["sender"], part["unit"]) == ("backup", "backup.service")


def test_an_nmi_takes_its_length_from_the_time_before_its_event(split):
    trace = (
        behind(HOG).wake(preempts=False).add("nmi_handler: perf_event_nmi_handler() delta_ns: 600000 handled: 1", 900)
    )
    assert shares(split(trace.end(), trace)) == {("irq", "NMI"): 600, ("thread", "hog"): 302}


def test_a_timer_that_is_held_up_on_another_cpu_is_not_a_stall_here(split):
    trace = behind(IDLE)
    other = Trace(cpu=0, time=trace.due - 10, task=IDLE).interrupt(61, "eth0", 900)
    other.due = trace.due
    other.wake()
    trace.add("reschedule_entry: vector=253", other.time - trace.time).add("reschedule_exit: vector=253")
    part = largest(split(trace.end(), trace, other))
    assert (part["kind"], part["name"], part["timer_cpu"]) == ("irq", "eth0", 0)


def test_a_timer_that_fired_on_an_untraced_cpu_is_unknown(split):
    trace = behind(IDLE).add("call_function_single_entry: vector=251", 1100)
    trace.add("sched_wakeup: comm=cyclictest pid=501 prio=4 target_cpu=005").add(
        "call_function_single_exit: vector=251"
    )
    assert list(shares(split(trace.end(), trace))) == [("unknown", "")]


def test_a_normal_thread_that_overstays_in_the_kernel_is_a_section_also_for_a_normal_tool(split):
    trace = behind(BATCH).wake(stack=(*IN_USER_CODE, "do_sys_poll"))
    late = trace.end(after=900)
    assert list(shares(split(late, trace.text.replace("prio=4", "prio=120")))) == [("kernel", "batch")]


FORK = "sched_process_fork: comm={0} pid={1} child_comm={0} child_pid={2}"
GROUP = "root=0 id=9 level=2 path=/system.slice/job.service"


@pytest.mark.parametrize(
    ("events", "unit"),
    [
        ([(40, FORK.format("cron", 40, 9_000_001)), (9_000_001, FORK.format("sh", 9_000_001, HOG[1]))], "cron.service"),
        ([(1, f"cgroup_notify_populated: {GROUP} val=1"), (1, FORK.format("systemd", 1, HOG[1]))], "job.service"),
        (
            [
                (1, FORK.format("systemd", 1, HOG[1])),
                (1, f"cgroup_attach_task: dst_{GROUP.replace(' ', ' dst_')} pid={HOG[1]} comm=systemd"),
            ],
            "job.service",
        ),
        ([(HOG[1], f"cgroup_notify_populated: {GROUP} val=0")], "job.service"),
        ([(1, FORK.format("systemd", 1, HOG[1]))], None),
    ],
)
def test_a_thread_that_has_ended_still_has_its_unit(split, machine, events, unit):
    machine["proc/40/cgroup"], machine["proc/1/cgroup"] = "0::/system.slice/cron.service", "0::/init.scope"
    other = Trace(cpu=0, time=6_000_000)
    for thread, event in events:
        other.task = ("parent", thread, 120)
        other.add(event)
    trace = behind(HOG).wake(preempts=False)
    assert largest(split(trace.end(after=900), trace, other)).get("unit") == unit


@pytest.mark.parametrize("name", ["a b-1 (2) [3]", "x\ny: z", "prev_pid=1 ==> ", "{{ 7 * 7 }}", " pid=501"])
def test_a_threads_name_is_only_text(split, name):
    trace = behind((name, *HOG[1:])).wake(preempts=False)
    assert shares(split(trace.end(after=900), trace)) == {("thread", name): 901}


def test_a_wake_up_that_is_not_the_spike_is_not_explained(split):
    trace = behind(IDLE).wake()
    assert split(trace.end() + 900, trace) is None


def waits(trace):
    (run,) = unbroken_runs(parse(trace.text.encode()), 5)
    return [wait.us for wait in waits_in(stretches_of(run, 5), {TOOL[1]})]


def test_a_thread_waits_from_when_it_is_due_interrupted_or_pre_empted():
    trace = Trace().cycles(2).interrupt(61, "eth0", 30, after=10).switch(HOG, after=50).switch(TOOL, after=700)
    assert waits(trace.add("local_timer_entry: vector=236")) == [6, 6, 30, 700]


def test_a_thread_that_moves_to_another_cpu_no_longer_waits_for_this_one():
    trace = (
        Trace().cycles(1).switch(HOG).add("sched_migrate_task: comm=cyclictest pid=501 prio=4 orig_cpu=5 dest_cpu=6", 9)
    )
    assert waits(trace.switch(TOOL, after=90_000).cycles(1).sleep()) == [6, 9, 6]


def test_ten_times_the_trace_takes_at_most_twelve_times_the_steps(split):
    def steps(count):
        trace = Trace().cycles(count).sleep(task=HOG).wake(preempts=False)
        for _interrupt in range(count):
            trace.interrupt(61, "eth0", 2, after=9)
        late, calls = trace.end(), Counter()
        sys.setprofile(lambda *_call: calls.update("n"))
        spike = split(late, trace)
        sys.setprofile(None)
        assert shares(spike)["irq", "eth0"] == 2 * count
        assert len(spike["parts"]) <= 300
        return calls["n"]

    assert steps(1000) <= 12 * steps(100)
