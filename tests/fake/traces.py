"""Invented kernel traces, in the form that ftrace prints, and a folder that stands for a trace instance."""

TOOL, IDLE = ("cyclictest", 501, 4), ("<idle>", 0, 120)
INSTANCE = "sys/kernel/tracing/instances/quietcore-own"
IN_USER_CODE = ("hrtimer_interrupt", "asm_sysvec_apic_timer_interrupt")


class Trace:
    """One CPU's events. A task is its name, its id and its priority in the kernel's order; times are microseconds."""

    def __init__(self, cpu=5, time=7_000_000, task=TOOL):
        self.cpu, self.time, self.task, self.must_yield, self.lines = cpu, time, task, False, []

    def add(self, event, after=1, stack=()):
        self.time += after
        name, thread, _priority = self.task
        process = "-------" if not thread else 500 if self.task == TOOL else thread
        flags = "dN.1." if self.must_yield else "d..1."
        head = f"{name:>16}-{thread:<7} ({process:>7}) [{self.cpu:03}] {flags} {self.time / 10**6:12.6f}: "
        self.lines += [head + event, *([f"{head}<stack trace>", *(f" => {one}" for one in stack)] if stack else [])]
        return self

    def switch(self, task, after=1, state="R"):
        self.must_yield = False
        left = "prev_comm={} prev_pid={} prev_prio={}".format(*self.task)
        came = "next_comm={} next_pid={} next_prio={}".format(*task)
        self.add(f"sched_switch: {left} prev_state={state} ==> {came}", after)
        self.task = task
        return self

    def sleep(self, us=200, task=IDLE):
        """Let the tool set its timer, and give the CPU to a task."""
        self.due = self.time + us
        expiry = f"expires={self.due}000 softexpires={self.due}000"
        self.add(f"hrtimer_start: hrtimer=01 function=hrtimer_wakeup {expiry} mode=ABS")
        return self.switch(task, state="S")

    def wake(self, late=1, stack=(), preempts=True):
        """Let the tool's timer fire."""
        self.add("local_timer_entry: vector=236", max(self.due + late - self.time, 1))
        self.add("hrtimer_expire_entry: hrtimer=01 function=hrtimer_wakeup now=1", stack=stack)
        self.must_yield = preempts
        self.add("sched_wakeup: comm=cyclictest pid=501 prio=4 target_cpu=005")
        return self.add("hrtimer_expire_exit: hrtimer=01").add("local_timer_exit: vector=236")

    def cycles(self, count):
        """Add ordinary wake-ups, each 6 us late."""
        for _cycle in range(count):
            self.sleep().wake().switch(TOOL)
        return self

    def interrupt(self, number, name, us, after=1):
        self.add(f"irq_handler_entry: irq={number} name={name}", after)
        return self.add(f"irq_handler_exit: irq={number} ret=handled", us)

    def end(self, after=1):
        """Let the tool run, find itself late, and end. Returns how late it was."""
        self.switch(TOOL, after)
        late = self.time - self.due
        self.add("sched_process_exit: comm=cyclictest pid=501 prio=120", 20)
        return late

    @property
    def text(self):
        return "".join(f"{line}\n" for line in self.lines)


def offer_instance(machine, cpus=8):
    """Give a fake machine the files that the kernel makes for a new instance. Unlike those, they outlast it."""
    events = ["sched/sched_switch", "sched/sched_wakeup", "sched/sched_process_exit", "timer/hrtimer_expire_entry"]
    names = [f"events/{event}/{name}" for event in events for name in ("enable", "filter", "trigger")]
    names += ["tracing_on", "trace_clock", "trace_pipe", "events/enable", "options/record-tgid"]
    for name in (*names, *(f"per_cpu/cpu{cpu}/trace" for cpu in range(cpus))):
        machine[f"{INSTANCE}/{name}"] = ""
