"""From the variables and a machine's description to what the planners read."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace

from ....module_utils._domain.summary import Summary
from ....module_utils._engine.messages import Description
from ....module_utils._errors import RtError
from ..._options import Options, refuse
from ..model import BaseInputs, Inputs, Layout, MachineKind
from .chain import DomainEntry
from .cpus.claims import check_claims, claims_of_guests, claims_of_others, claims_of_pins, claims_of_services
from .cpus.layout import layout_cautions, read_layout, with_reserved_cpus
from .cpus.nodes import with_near_by_name
from .guest import unmanaged_domains
from .guests.devices import check_devices, devices_of_guests, with_indirect_devices
from .guests.functions import assign_functions
from .guests.placement import place_guests, placed_before, placement_cautions
from .irq_pins import read_irq_pins
from .network.links import read_links
from .network.pools import read_pools, with_ports_followed
from .services import read_services, service_cautions


def read_inputs(
    options: Options,
    seen: Description,
    *,
    kind: MachineKind,
    sources: Mapping[str, Summary],
    entry: DomainEntry | None = None,
    tuned_guests: Collection[str] = (),
    auditing: bool = False,
    plans_kernel: bool = False,
    layout: Layout | None = None,
) -> Inputs:
    """Check the variables against the machine, place guests, services and interrupts, and return what planners read."""
    pools = read_pools(options, seen, auditing)
    isolation = options["rt_isolation"] or ("kubernetes" if seen["machine"]["kubelet"]["is_in_use"] else "boot")
    options = {**with_near_by_name(options, seen, pools), "rt_isolation": isolation}
    base = BaseInputs(
        options=options,
        machine=seen["machine"],
        boot=seen["boot"],
        virtualisation=with_ports_followed(seen["virtualisation"], pools),
        other_writers=seen["other_writers"],
        interfaces=seen["interfaces"],
        root=seen["root"],
        kind=kind,
        cpus=layout or read_layout(options, seen),
        pools=pools,
        offline=bool(options["rt_sysroot"]),
        sources=sources,
        tuned_guests=tuned_guests,
        has_known_hypervisor=entry is not None,
        kvmclock=entry["kvmclock"] if entry else True,
        auditing=auditing,
        plans_kernel=plans_kernel,
    )
    # `auto` keeps away from housekeeping's L3 cache only if the inventory's guests and services still fit.
    is_free_choice = layout is None and not seen["isolated_so_far"]
    if is_free_choice and (wider := read_layout(options, seen, by_cache=False)) != base.cpus:
        with suppress(RtError):
            inputs = _place(base, seen)
            if all(one.cpus <= base.cpus.isolated for one in inputs.claims if one.cpus <= wider.isolated):
                return inputs
        base = replace(base, cpus=wider)
    return _place(base, seen)


def _place(base: BaseInputs, seen: Description) -> Inputs:
    """Place the reserved CPUs, services, guests and interrupts on one layout of the CPUs."""
    options = base.options
    base = replace(base, cpus=with_reserved_cpus(base))
    if options["rt_isolation"] == "cpuset" and (options["rt_domains"] or not base.systemd):
        raise refuse("rt_isolation", "cpuset", "it needs systemd, and libvirt's guests cannot enter it. Use boot.")
    if options["rt_isolation"] == "cpuset" and base.is_node:
        raise refuse("rt_isolation", "cpuset", "a kubelet is enabled, and its pods cannot enter it. Use kubernetes.")
    if options["rt_isolation"] == "kubernetes" and not base.systemd:
        raise refuse("rt_isolation", "kubernetes", "it needs systemd. Use boot, and configure the kubelet yourself.")
    services = read_services(base)
    before = placed_before(base)
    functions = assign_functions(base, before)
    devices = devices_of_guests(base, functions, before)
    nearby = with_indirect_devices(base, devices)
    device_cautions = list(check_devices(base, devices))
    guests = place_guests(base, services, nearby, functions=functions)
    links = read_links(base, services)
    irq_pins = read_irq_pins(base, links, guests, devices=devices)
    claims = [
        *claims_of_others(base, unmanaged_domains(base, {guest.name for guest in guests})),
        *claims_of_guests(guests),
        *claims_of_services(services),
        *claims_of_pins(irq_pins),
    ]
    cautions = [
        *layout_cautions(base.cpus, seen),
        *service_cautions(base, services),
        *device_cautions,
        *placement_cautions(base, guests, nearby),
        *check_claims(base, claims),
    ]
    return Inputs(
        **vars(base), guests=guests, services=services, links=links, irq_pins=irq_pins, claims=claims, cautions=cautions
    )
