"""What the measured CPU did during its latest wake-ups, from a kernel trace."""

import re
from collections import Counter
from statistics import median

EVENTS = (
    "timer:hrtimer_start timer:hrtimer_expire_entry timer:timer_expire_entry irq:irq_handler_entry sched:sched_switch "
    "irq_vectors:call_function_entry irq_vectors:call_function_single_entry irq_vectors:reschedule_entry "
    "irq_vectors:irq_work_entry exceptions:page_fault_user syscalls:sys_exit_clock_nanosleep"
)
START = f"""cd /sys/kernel/tracing; echo mono > trace_clock; echo 2 > tracing_cpumask; echo 0 > options/irq-info
echo 8192 > per_cpu/cpu1/buffer_size_kb; echo {EVENTS} > set_event"""
STOP = "cd /sys/kernel/tracing; echo > set_event; cat per_cpu/cpu1/trace"
_LINE = re.compile(r"^ *(\S.*?)-\d+ +\[001\] +([\d.]+): (\w+):? (.*)", re.MULTILINE)


def wake_ups(trace):
    """For each of the tool's sleeps: its time, how late it ended, and the events from its due time until then."""
    due, events = None, []
    for task, seconds, event, details in _LINE.findall(trace):
        now_us = float(seconds) * 10**6
        if task == "cyclictest" and event == "hrtimer_start" and "function=hrtimer_wakeup" in details:
            due, events = int(re.search(r"softexpires=(\d+)", details)[1]) / 1000, []
        elif due and event == "sys_clock_nanosleep":
            yield float(seconds), round(now_us - due), events
            due = None
        elif due and now_us >= due:
            what = re.search(r"(?:function|name|next_comm)=(\S+)", details)
            events.append(f"{event} {what[1]}" if what else event)


def longest(trace, count=8):
    """The usual wake-up, and the latest ones with what they have beyond it."""
    found = list(wake_ups(trace))
    usual = Counter(Counter(tuple(events) for _time, _late, events in found).most_common(1)[0][0])
    return {
        "wake_ups": len(found),
        "median": median(late for _time, late, _events in found),
        "usual": list(usual),
        "latest": [
            {"after_s": round(time - found[0][0], 4), "late": late, "also": list((Counter(events) - usual).elements())}
            for time, late, events in sorted(found, key=lambda one: -one[1])[:count]
        ],
    }
