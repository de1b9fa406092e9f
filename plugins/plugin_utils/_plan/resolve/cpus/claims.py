"""One list of who uses which CPU, and the one place that says which uses cannot share one."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from .....module_utils._domain.summary import Summary
from .....module_utils._machine.cpus import format_cpus, kernel_cpus
from ...._options import refuse
from ...model import BaseInputs, Caution, Claim, Guest, IrqPin, PlannedService, Use
from ..guest import label

_VCPUS: tuple[Use, ...] = ("realtime vcpu", "vcpu")
_OF_GUESTS: tuple[Use, ...] = (*_VCPUS, "emulator")
# The uses that are refused, on a CPU that has one of these others, with this message. The first that applies counts.
_REFUSED: tuple[tuple[tuple[Use, ...], tuple[Use, ...], str], ...] = (
    (_OF_GUESTS, ("reserved",), "CPU {cpus} is in rt_reserved. Choose from {not_reserved}."),
    (
        _VCPUS,
        ("realtime vcpu",),
        "CPU {cpus} also runs real-time vCPU {other.vcpu}{of_other}, which would starve vCPU {claim.vcpu}. "
        "Give each real-time vCPU its own CPU.",
    ),
    (
        ("emulator",),
        ("realtime vcpu",),
        "CPU {cpus} also runs real-time vCPU {other.vcpu}{of_other}, which would starve QEMU. "
        "Choose from the housekeeping CPUs: {housekeeping}.",
    ),
    (
        _OF_GUESTS,
        ("foreign realtime vcpu",),
        "CPU {cpus} runs a real-time vCPU of {other.owner}, which we do not manage. Choose other CPUs.",
    ),
    (("service",), _VCPUS, "CPU {cpus} runs a vCPU. Choose another."),
    (("service", "irq pin"), ("reserved",), "CPU {cpus} is in rt_reserved. Choose from {not_reserved}."),
    (
        ("irq pin",),
        ("realtime vcpu",),
        "CPU {cpus} runs real-time vCPU {other.vcpu}{of_other}, which only that guest's own devices may interrupt. "
        "Choose from the housekeeping CPUs: {housekeeping}.",
    ),
)


def claims_of_guests(guests: Iterable[Guest]) -> Iterator[Claim]:
    """Yield a claim on host CPUs for each vCPU of these guests, and for each guest's emulator threads."""
    for guest in guests:
        variable, listed = label(guest.name, "cpus"), format_cpus(guest.cpus)
        realtime = set(guest.realtime_vcpus)
        for vcpu, cpu in enumerate(guest.cpus):
            use: Use = "realtime vcpu" if vcpu in realtime else "vcpu"
            yield Claim(use, frozenset([cpu]), guest.name, variable=variable, value=listed, vcpu=vcpu)
        cpus = frozenset(guest.emulator_cpus)
        yield Claim("emulator", cpus, guest.name, variable=label(guest.name, "emulator_cpus"), value=format_cpus(cpus))


def claims_of_others(inputs: BaseInputs, unmanaged: Mapping[str, Summary]) -> Iterator[Claim]:
    """Yield the claims on CPUs of rt_reserved and of the domains that we do not manage."""
    yield Claim("reserved", inputs.cpus.reserved, "rt_reserved")
    for name, summary in unmanaged.items():
        # A domain that is being released is about to lose the priorities that we gave it.
        if not ((edits := inputs.virtualisation["our_edits"].get(name)) and edits["sets_priorities"]):
            yield Claim("foreign realtime vcpu", frozenset(summary["realtime_cpus"]), name)
        pinned = frozenset({*summary["cpus"], *inputs.virtualisation["running"].get(name, summary)["cpus"]})
        # A domain that may run anywhere is pinned nowhere.
        if not inputs.cpus.usable <= pinned:
            yield Claim("foreign vcpu", pinned, name)


def claims_of_services(services: Mapping[str, PlannedService]) -> Iterator[Claim]:
    for name, service in services.items():
        variable = f"rt_workload_services[{name}].cpus"
        yield Claim(use="service", cpus=service.cpus, owner=name, variable=variable, value=service.entry["cpus"])


def claims_of_pins(pins: Iterable[IrqPin]) -> Iterator[Claim]:
    """Yield each interrupt pin's claim on its CPUs. A guest owns the claims for its own devices."""
    for pin in pins:
        owner = pin.guest or f"the pin of {pin.title}"
        variable = f"{pin.variable}[{pin.title}].cpus"
        yield Claim("irq pin", frozenset(kernel_cpus(pin.cpus)), owner, variable=variable, value=pin.cpus)


def _first_claims(claims: list[Claim], uses: tuple[Use, ...]) -> dict[int, Claim]:
    """Map each CPU to the first claim on it that has one of these uses."""
    return {cpu: claim for claim in reversed(claims) if claim.use in uses for cpu in claim.cpus}


def _may_share(claim: Claim, holder: Claim) -> bool:
    """Return whether two claims may share a CPU: they are the same claim, or a guest and its own interrupt."""
    return holder is claim or (claim.use == "irq pin" and claim.owner == holder.owner)


def check_claims(inputs: BaseInputs, claims: list[Claim]) -> list[Caution]:
    """Refuse claims on CPUs whose overlap would hang or disturb something, and return cautions for milder ones."""
    for uses, other_uses, message in _REFUSED:
        holders = _first_claims(claims, other_uses)
        for claim in (claim for claim in claims if claim.use in uses):
            # Housekeeping CPUs are there to be shared, so a service may meet an ordinary vCPU on one.
            cpus = claim.cpus & inputs.cpus.isolated if claim.use == "service" else claim.cpus
            if shared := sorted(cpu for cpu in cpus if not _may_share(claim, holders.get(cpu, claim))):
                other = holders[shared[0]]
                problem = message.format(
                    cpus=format_cpus(cpu for cpu in shared if holders[cpu] is other),
                    claim=claim,
                    other=other,
                    of_other="" if other.owner == claim.owner else f" of {other.owner}",
                    housekeeping=inputs.housekeeping,
                    not_reserved=format_cpus(inputs.cpus.usable - inputs.cpus.reserved),
                )
                raise refuse(claim.variable, claim.value, problem)
    return list(_check_realtime_neighbours(inputs, claims))


def _check_realtime_neighbours(inputs: BaseInputs, claims: list[Claim]) -> Iterator[Caution]:
    """Warn of other work on a real-time vCPU's CPU or SMT core, and refuse two guests on one core."""
    realtime = _first_claims(claims, ("realtime vcpu",))
    busy = inputs.cpus.housekeeping.union(_first_claims(claims, (*_OF_GUESTS, "reserved", "service")))
    for core in inputs.cpus.cores:
        guests = list({realtime[cpu].owner: realtime[cpu] for cpu in core if cpu in realtime}.values())
        if len(guests) > 1:
            problem = (
                f"its real-time vCPU shares the SMT core of CPUs {format_cpus(core)} with one of {guests[0].owner}"
            )
            raise refuse(guests[1].variable, guests[1].value, f"{problem}. Give each guest whole cores.")
        if guests and len(busy.intersection(core)) > 1:
            yield Caution(
                f"a real-time vCPU of {guests[0].owner} is not alone on the SMT core of CPUs {format_cpus(core)}"
            )
    for cpu, claim in sorted(_first_claims(claims, ("foreign vcpu",)).items()):
        if cpu in realtime:
            yield Caution(
                f"domain {claim.owner}, which we do not manage, is pinned to CPU {cpu} beside {realtime[cpu].owner}"
            )
