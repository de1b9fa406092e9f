"""Frequency, energy bias, the uncore, idle states, turbo, SMT, PCIe power saving, and the driver that counts SMIs."""

from __future__ import annotations

from collections.abc import Iterator

from ....module_utils._machine.cpus import format_cpus
from ....module_utils._machine.facts import SpeedPolicy
from ....module_utils._machine.kernel import argument_key
from ....module_utils._machine.topology import CPU
from ....module_utils._settings.knobs.idle import FIRST_STATE, NO_LATENCY
from ....module_utils._settings.knobs.speed import UNCORE
from ....module_utils._settings.model import Setting
from ..._options import refuse, within
from ..model import Caution, Concern, Inputs, Planned
from ..resolve.knobs import users_knob_named
from ..settings import file, setting, sysfs

# The kernel's own. It loads one that is a module only when that is asked for, so a machine may not list them all.
_GOVERNORS = ("performance", "powersave", "schedutil", "ondemand", "conservative", "userspace")
_FIRMWARE_HAS_ASPM = (
    "the firmware, or pcie_aspm=off, keeps PCIe power saving from the kernel. Switch ASPM off in the firmware's setup"
)
_FIRMWARE_HAS_UNCORE = "the firmware has locked the uncore's limits. Set it to its top speed in the firmware's setup"
# The kernel takes these words too, but shows only numbers.
_BIASES = {"performance": 0, "balance-performance": 4, "normal": 6, "balance-power": 8, "power": 15}
_HOUSEKEEPING_IDLE = "rt_power_housekeeping_idle_latency_us"
_SPEED = "rt_power_frequency_mhz"


def _smt_off() -> Setting:
    options = {"disruptive": True, "also": ["forceoff", "notsupported", "notimplemented"]}
    return sysfs(f"{CPU}/smt/control", "off", variable="rt_power_smt", why="give each thread a whole core", **options)


def _frequency_governor(inputs: Inputs, governor: str) -> Setting:
    if governor not in (known := dict.fromkeys([*_GOVERNORS, *inputs.machine["governors"]])):
        raise refuse("rt_power_governor", governor, f"there is no such governor. Choose from {', '.join(known)}, keep.")
    why = "set the frequency governor, since a change of speed stalls a CPU"
    path = f"{CPU}/cpu{{cpu}}/cpufreq/scaling_governor"
    cpus = format_cpus(inputs.cpus.usable)
    return sysfs(path, governor, variable="rt_power_governor", why=why, cpus=cpus, on_event=True)


def _idle_latency(inputs: Inputs) -> Iterator[Setting]:
    """Yield the limit on a CPU's wake-up latency: for the isolated CPUs, or for all CPUs if none is isolated."""
    variable = "rt_power_idle_latency_us"
    latency = inputs.chosen(variable, FIRST_STATE, 0)
    if not inputs.isolated and inputs.options[_HOUSEKEEPING_IDLE] not in (None, -1):
        if inputs.options[variable] not in (None, -1):
            raise refuse(
                variable, latency, f"no CPU is isolated, so {_HOUSEKEEPING_IDLE} limits the same CPUs. Drop one."
            )
        return
    if latency == FIRST_STATE or within(variable, latency, low=-1, high=10**6) >= 0:
        path = f"{CPU}/cpu{{cpu}}/power/pm_qos_resume_latency_us"
        why = "keep out of deep idle states, which are slow to wake from"
        cpus = inputs.isolated or format_cpus(inputs.cpus.usable)
        yield setting("idle_latency", path, str(latency or NO_LATENCY), variable=variable, why=why, cpus=cpus)


def _housekeeping_idle_latency(inputs: Inputs) -> Iterator[Setting]:
    """Yield the limit on the housekeeping CPUs' wake-up latency, which `standard` leaves alone."""
    is_ours = inputs.isolated and not users_knob_named(inputs.options, "pm_qos_resume_latency_us")
    latency = inputs.chosen(_HOUSEKEEPING_IDLE, -1, FIRST_STATE if is_ours else -1)
    if latency == FIRST_STATE or within(_HOUSEKEEPING_IDLE, latency, low=-1, high=10**6) >= 0:
        path = f"{CPU}/cpu{{housekeeping}}/power/pm_qos_resume_latency_us"
        why = "keep the CPUs that run interrupts, vhost and QEMU out of deep idle states"
        value = str(latency or NO_LATENCY)
        yield setting("idle_latency", path, value, variable=_HOUSEKEEPING_IDLE, why=why, cpus=inputs.housekeeping)


def _idle_governor(inputs: Inputs) -> Iterator[Setting]:
    """Yield the idle governor for a machine whose isolated CPUs poll.

    Every governor but ladder leaves a running tick alone when it chooses to poll. One brief kernel worker starts the
    tick, and it then goes on until it happens to land in a task, which on an idle CPU is never.
    """
    variable, folder = "rt_power_idle_governor", f"{CPU}/cpuidle"
    governor, only_if = inputs.options[variable], {}
    if governor is None:
        is_aggressive = inputs.options["rt_profile"] == "aggressive"
        is_users = any(argument_key(one) == "cpuidle.governor" for one in inputs.machine["kernel"]["cmdline"])
        may_poll = inputs.isolated and inputs.options["rt_power_idle_latency_us"] in (None, 0)
        if is_users or not (inputs.x86 and may_poll and (is_aggressive or inputs.kind == "guest")):
            return
        governor, only_if = "ladder", {f"{folder}/available_governors": "ladder"}
        if not is_aggressive:
            only_if[f"{folder}/current_driver"] = "haltpoll"
    if governor != "keep":
        why = "stop the tick on a CPU that polls while it is idle"
        yield sysfs(f"{folder}/current_governor", governor, variable=variable, why=why, only_if=only_if, on_event=True)


def _is_virtual(inputs: Inputs) -> bool:
    return inputs.kind == "guest" or "hypervisor" in inputs.machine["cpu_flags"]


def _energy_bias(inputs: Inputs) -> Iterator[Setting]:
    """Yield the energy bias and intel_pstate's least performance. The default leaves the user's own knobs their way."""
    variable, options = "rt_power_energy_bias", inputs.options
    is_default = options[variable] is None
    word = inputs.chosen(variable, "performance", "performance").lower().replace("_", "-")
    if word == "keep":
        return
    if word not in (*_BIASES, *map(str, range(16))):
        raise refuse(variable, options[variable], f"choose from {', '.join(_BIASES)}, keep, or give 0 to 15.")
    bias = str(_BIASES.get(word, word))
    if is_default and (_is_virtual(inputs) or inputs.machine["cpu_vendor"] != "GenuineIntel"):
        return
    # A core or a package often has one bias, so ours on one CPU could undo the user's on another.
    if not (theirs := users_knob_named(options, "energy_perf_bias")):
        path, cpus = f"{CPU}/cpu{{cpu}}/power/energy_perf_bias", format_cpus(inputs.cpus.usable)
        why = "tell the CPU how to weigh speed against power"
        yield setting("energy_bias", path, bias, variable=variable, why=why, cpus=cpus, quiet=inputs.isolated)
    elif not is_default:
        raise refuse(variable, options[variable], f"rt_sysfs[{theirs}] sets the same knob. Drop one.")
    if word == "performance":
        yield from _least_performance(inputs)


def _least_performance(inputs: Inputs) -> Iterator[Setting]:
    """Yield intel_pstate's floor, unless it would defeat another governor, or a lower limit of the user's."""
    is_limited = users_knob_named(inputs.options, "scaling_governor", "scaling_min_freq", "max_perf_pct")
    if inputs.options["rt_power_governor"].lower() == "performance" and not is_limited:
        why = "keep the CPUs from slowing down between bursts of work"
        yield sysfs(f"{CPU}/intel_pstate/min_perf_pct", 100, variable="rt_power_energy_bias", why=why)


def _uncore(inputs: Inputs) -> Iterator[Setting]:
    """Yield the limits that hold the uncore at its top speed. In a profile, they yield to the user's own limits."""
    variable = "rt_power_uncore"
    if theirs := users_knob_named(inputs.options, "min_freq_khz", "max_freq_khz"):
        if inputs.options[variable] == "max":
            raise refuse(variable, "max", f"rt_sysfs[{theirs}] sets the same limits. Drop one.")
    elif inputs.chosen(variable, "keep", "keep" if _is_virtual(inputs) else "max") == "max":
        why = "hold the L3 cache and the memory controller at their top speed"
        options = {"quiet": inputs.isolated, "if_denied": _FIRMWARE_HAS_UNCORE}
        for end in ("max", "min"):
            yield setting("uncore", f"{UNCORE}/*/{end}_freq_khz", "max", variable=variable, why=why, **options)


def _speed_in_khz(policy: SpeedPolicy, mhz: int) -> int:
    """Return the policy's speed that `mhz` stands for, which is within 1 MHz of it, or refuse it."""
    least, most, steps = policy["least_khz"], policy["most_khz"], policy["steps_khz"]
    nearest = min(steps or [min(max(mhz * 1000, least), most)], key=lambda khz: abs(khz - mhz * 1000))
    if abs(nearest - mhz * 1000) >= 1000:
        offered = ", ".join(str(khz // 1000) for khz in steps) or f"{least // 1000} to {most // 1000}"
        raise refuse(_SPEED, mhz, f"CPU {format_cpus(policy['cpus'])} cannot run at that. Choose from {offered} MHz.")
    return nearest


def _fixed_speed(inputs: Inputs, mhz: int) -> Planned:
    """Yield one speed for the isolated CPUs, or for all if none is isolated, and for CPUs that share their clock."""
    within(_SPEED, mhz, low=1, high=10**5)
    if theirs := users_knob_named(inputs.options, "scaling_min_freq", "scaling_max_freq"):
        raise refuse(_SPEED, mhz, f"rt_sysfs[{theirs}] sets the same limits. Drop one.")
    usable = inputs.cpus.usable
    meant = inputs.cpus.isolated or usable
    # A core runs at the higher of the speeds that its threads ask for.
    cpus = inputs.cpus.with_siblings(meant)
    policies = [one for one in inputs.machine["speed_policies"] if cpus.intersection(one["cpus"])]
    speeds = {_speed_in_khz(one, mhz) for one in policies} or {mhz * 1000}
    if len(speeds) > 1:
        raise refuse(_SPEED, mhz, f"these CPUs have no such speed in common, but {sorted(speeds)} kHz. Choose another.")
    shared = [usable.intersection(one["cpus"]) for one in policies]
    if others := cpus.union(*shared) - meant:
        yield Caution(f"{_SPEED}: housekeeping CPU {format_cpus(others)} shares a clock, and also runs at {mhz} MHz")
    if unknown := cpus.difference(*shared):
        yield Caution(f"{_SPEED}: CPU {format_cpus(unknown)} shows no frequency driver, so its range is not checked")
    # One CPU stands for each policy.
    listed = format_cpus({*unknown, *map(min, shared)})
    path = f"{CPU}/cpu{{cpu}}/cpufreq/scaling_*_freq"
    why = "hold the isolated CPUs at one speed, in kHz"
    yield setting("frequency", path, str(speeds.pop()), variable=_SPEED, why=why, cpus=listed)


def _turbo_off() -> Iterator[Setting]:
    why = "keep the frequency steady"
    intel, others = f"{CPU}/intel_pstate/no_turbo", f"{CPU}/cpufreq/boost"
    yield sysfs(intel, 1, variable="rt_power_turbo", why=why, on_event=True, or_else=others)
    yield sysfs(others, 0, variable="rt_power_turbo", why=why, on_event=True, or_else=intel)


def _smi_counter(inputs: Inputs) -> Iterator[Setting]:
    """Yield the file that loads the msr module, on an Intel machine that is neither a guest nor a container."""
    machine = inputs.machine
    is_virtual = _is_virtual(inputs) or machine["container"]
    is_switched_off = "msr" in (name.strip().removesuffix(".ko") for name in inputs.options["rt_workload_drivers_off"])
    if machine["cpu_vendor"] == "GenuineIntel" and inputs.systemd and not is_virtual and not is_switched_off:
        why = "let a measurement count SMIs, which stop every CPU"
        module = "kernel/arch/x86/kernel/msr"
        yield file("/etc/modules-load.d/quietcore-msr.conf", "msr\n", "rt_power_count_smis", why, module=module)


def plan_power(inputs: Inputs) -> Planned:
    options = inputs.options
    if not options["rt_power_smt"]:
        yield _smt_off()
    if (governor := options["rt_power_governor"].lower()) != "keep":
        yield _frequency_governor(inputs, governor)
    yield from _idle_latency(inputs)
    yield from _housekeeping_idle_latency(inputs)
    # After the limits, whose driver may bring a governor of its own when it loads.
    yield from _idle_governor(inputs)
    if not options["rt_power_turbo"]:
        yield from _turbo_off()
    # After turbo, whose switch can overwrite the upper limit, and before the floor, which can hide the lower one.
    if options[_SPEED] is not None:
        yield from _fixed_speed(inputs, options[_SPEED])
    yield from _energy_bias(inputs)
    yield from _uncore(inputs)
    if not inputs.chosen("rt_power_aspm", True, inputs.kind == "guest"):
        path = "/sys/module/pcie_aspm/parameters/policy"
        why = "keep PCIe links awake"
        yield sysfs(path, "performance", variable="rt_power_aspm", why=why, if_denied=_FIRMWARE_HAS_ASPM)
    if options["rt_power_count_smis"]:
        yield from _smi_counter(inputs)


CONCERN = Concern(plan_power, roles=("rt_power",))
