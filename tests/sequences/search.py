"""Has Hypothesis draw sequences of steps, and shrink one that breaks an invariant."""

from dataclasses import dataclass

from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from . import invariants, inventory, steps
from .server import CONSENTS, LOADERS

STEPS = 12
NEW_KERNELS = ["6.1.0-12-rt-amd64", "6.1.0-12-amd64"]
CONSENT_CHOICES = [CONSENTS, (), CONSENTS[:2], CONSENTS[1:], CONSENTS[::2], *((one,) for one in CONSENTS)]
GUEST_ENTRIES = [("auto", 1), ("auto", 0), ("auto", 2), ("4-5", 1), ("6-7", 1), ("6-7", 0), "unmanaged"]


@dataclass
class Call:
    """A step with its arguments. It prints as the line that a plain test would have."""

    step: object
    arguments: dict

    def run(self, server):
        self.step(server, **self.arguments)

    def __repr__(self):
        arguments = "".join(f", {name}={value!r}" for name, value in self.arguments.items())
        return f"steps.{self.step.__name__}(server{arguments})"

    def _repr_pretty_(self, printer, _is_cycle):
        printer.text(repr(self))


def calls(step, **choices):
    """Return a strategy for calls of a step. Each argument is drawn from a strategy, or from a list."""
    drawn = {name: one if isinstance(one, st.SearchStrategy) else st.sampled_from(one) for name, one in choices.items()}
    return st.fixed_dictionaries(drawn).map(lambda arguments: Call(step, dict(sorted(arguments.items()))))


def _apart(guests):
    """Give `auto` to each guest whose CPUs an earlier one has, since a refused inventory tests little."""
    apart, taken = {}, set()
    for name, entry in guests.items():
        apart[name] = ("auto", entry[1]) if entry != "unmanaged" and entry[0] in taken else entry
        taken.add(entry[0])
    return apart


GUESTS = st.dictionaries(st.sampled_from(inventory.GUESTS), st.sampled_from(GUEST_ENTRIES), min_size=1).map(_apart)
INSTALL = calls(steps.install, loader=LOADERS, port_is_configured=[False, True], guests=GUESTS)
TUNE = calls(steps.tune, consents=CONSENT_CHOICES)
ANY_STEP = st.one_of(
    calls(steps.audit),
    calls(steps.reboot, stays_up=[True, False]),
    TUNE,
    calls(steps.tune),
    calls(steps.edit, isolated_cpus=inventory.ISOLATED_CPUS),
    calls(steps.edit, profile=inventory.PROFILES, isolation=inventory.ISOLATIONS),
    calls(steps.edit, guests=GUESTS),
    calls(steps.edit, guests=GUESTS),
    calls(steps.edit, pool=[*inventory.POOL_NAMES, None], pool_size=inventory.POOL_SIZES),
    calls(steps.edit, port_spelling=inventory.PORT_SPELLINGS),
    calls(steps.choose_entry, number=range(4)),
    calls(steps.cut_power, during=[None, *steps.INTERRUPTIBLE], percent=range(100)),
    calls(steps.install_kernel, release=NEW_KERNELS),
    calls(steps.remove_kernel, number=range(3)),
    calls(steps.rename_port),
    calls(steps.revert, consents=CONSENT_CHOICES),
)


class Search(RuleBasedStateMachine):
    """One rule takes every step. Hypothesis would leave a random half of several rules out of each sequence."""

    def __init__(self, server, passed):
        """`passed` collects the sequences that have been checked, since many begin alike."""
        super().__init__()
        self.server, self.passed = server, passed
        self.history = ()
        # Steps that have passed before. They are taken only once a new one follows them.
        self.put_off = []

    @initialize(install=INSTALL, tune=TUNE)
    def begin(self, install, tune):
        """Little can go wrong before the first `tune`, so every sequence starts with one."""
        self.history = (repr(install),)
        self.put_off = [install]
        self.then(tune)

    @rule(call=ANY_STEP)
    def then(self, call):
        self.history += (repr(call),)
        if self.history in self.passed:
            self.put_off.append(call)
            return
        while self.put_off:
            self.put_off.pop(0).run(self.server)
        before = self.server.save()
        call.run(self.server)
        if not self.server.is_as(before):
            invariants.check(self.server)
        self.passed.add(self.history)


def search(server, seeds):
    """Try one random sequence for each seed.

    Hypothesis begins every run with the simplest sequence, and follows a random one with near copies of it. Runs of
    two sequences therefore cover the most ground in a given time, and a seed is all that it takes to repeat one.
    """
    passed = set()
    options = settings(
        max_examples=2,
        stateful_step_count=STEPS,
        database=None,
        deadline=None,
        derandomize=False,
        suppress_health_check=list(HealthCheck),
        phases=[Phase.generate, Phase.shrink],
        report_multiple_bugs=False,
        print_blob=False,
    )
    for number in seeds:
        print(f"seed {number}")
        run_state_machine_as_test(seed(number)(lambda: Search(server, passed)), settings=options)
