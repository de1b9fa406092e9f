"""What every planner is given, and what it gives back. Nothing here changes once it is made."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypedDict

from ...module_utils._domain.summary import Summary
from ...module_utils._engine.survey.virtualisation import Virtualisation
from ...module_utils._machine.cpus import format_cpus
from ...module_utils._machine.devices.network import Interface
from ...module_utils._machine.devices.sriov import Port
from ...module_utils._machine.facts import Machine
from ...module_utils._machine.other_writers import OtherWriters
from ...module_utils._machine.topology import X86
from ...module_utils._settings.loaders.detect import Boot
from ...module_utils._settings.model import Setting
from .._options import Options
from .input.cpu_lists import read_cpus

MachineKind = Literal["host", "hypervisor", "guest"]
# The values of rt_isolation that isolate by kernel arguments.
AT_BOOT = ("boot", "kubernetes")
# How a CPU is used. A foreign vCPU belongs to a domain that we do not manage.
Use = Literal[
    "realtime vcpu", "vcpu", "emulator", "foreign realtime vcpu", "foreign vcpu", "service", "irq pin", "reserved"
]


class Caution(NamedTuple):
    """A warning for the user that does not stop the run."""

    text: str


@dataclass(frozen=True)
class Layout:
    """Which CPUs are isolated, and which do the housekeeping."""

    # The cores as they will be once tuned: with SMT off, each has one CPU.
    cores: list[list[int]]
    isolated: frozenset[int]
    housekeeping: frozenset[int]
    # Isolated CPUs that something else uses, such as DPDK.
    reserved: frozenset[int] = frozenset()

    @property
    def usable(self) -> frozenset[int]:
        """Return all CPUs that are online once the host is tuned."""
        return self.isolated | self.housekeeping

    def with_siblings(self, cpus: Collection[int]) -> frozenset[int]:
        """Return these CPUs, and those that share an SMT core with one of them."""
        return frozenset(cpus).union(*(core for core in self.cores if any(cpu in cpus for cpu in core)))

    def read(self, variable: str, value: object) -> list[int]:
        """Parse a variable's CPU list, which may use the names housekeeping, isolated and reserved."""
        names = {"housekeeping": self.housekeeping, "isolated": self.isolated, "reserved": self.reserved}
        return read_cpus(variable, value, self.usable, names=names)


class Pool(NamedTuple):
    """A pool of SR-IOV virtual functions: an entry of rt_sriov."""

    # Its port's interface, MAC address or PCI address.
    pf: str
    least: int
    # None where the machine does not show it.
    port: Port | None


class Function(TypedDict):
    """The virtual function that a guest's NIC has from a pool."""

    pool: str
    pf: str
    number: int
    # The VLAN that the domain had on it before we did. It is also `vlan`, unless the inventory gives one.
    found_vlan: int | None
    # These are None where they are not given.
    mac: str | None
    vlan: int | None
    trust: bool | None
    spoofchk: bool | None


@dataclass(frozen=True)
class Guest:
    """The CPUs, memory and VFs of a guest. The stored plan keeps them, so CPUs that `auto` chose do not change."""

    name: str
    # One host CPU for each vCPU.
    cpus: list[int]
    vcpus: int
    auto: bool
    realtime_vcpus: list[int]
    emulator_cpus: list[int]
    memory_nodes: list[int]
    memory_kib: int
    page_kib: int
    # The huge pages that it had before we tuned it.
    found_page_kib: int
    passthrough: bool
    functions: list[Function] = field(default_factory=list)

    @property
    def realtime_cpus(self) -> list[int]:
        """Return the host CPUs of the guest's real-time vCPUs."""
        return [self.cpus[vcpu] for vcpu in self.realtime_vcpus]


class PlannedService(NamedTuple):
    """A real-time service with its CPUs and scheduling: an entry of rt_workload_services."""

    cpus: frozenset[int]
    # Empty, and 0, where the program sets its own.
    policy: str
    priority: int
    entry: Options


@dataclass(frozen=True)
class TrafficClass:
    # The name of its inventory entry, for messages.
    where: str
    entry: Options
    priority: int
    # Each is a protocol, a first and a last port.
    ports: list[tuple[str, int, int]]
    dscp: list[int]
    services: list[str]
    # Where its interrupt goes, if anywhere.
    cpus: str
    irq_priority: int
    queue: int | None = None


@dataclass(frozen=True)
class Link:
    """A network interface with its qdisc and traffic classes: an entry of rt_network_interfaces."""

    # Interface name or MAC address.
    name: str
    entry: Options
    # Empty where the qdisc is left alone.
    qdisc: str
    queues: int
    mtu: int
    classes: list[TrafficClass]

    @property
    def where(self) -> str:
        """Return the name of this interface's inventory entry, for messages."""
        return f"rt_network_interfaces[{self.name}]"


class IrqPin(NamedTuple):
    """Interrupts that belong on certain CPUs: an entry of rt_irq_pins, or the queue of a traffic class."""

    # For its title: the device, and which of its interrupts are meant.
    device_label: str
    which: str
    selector: dict[str, Any]
    cpus: str
    priority: int | None
    variable: str
    # The domain whose device they belong to.
    guest: str = ""

    @property
    def title(self) -> str:
        return f"{self.device_label} {self.which}".strip()


class Claim(NamedTuple):
    """Who uses which CPUs, and how."""

    use: Use
    cpus: frozenset[int]
    # The name of the domain, service or pin.
    owner: str
    # The variable that makes the claim, and its value, for a refusal.
    variable: str = ""
    value: object = None
    vcpu: int | None = None


@dataclass(frozen=True)
class BaseInputs:
    """The variables and the machine, before anything is placed on it."""

    options: Options
    machine: Machine
    boot: Boot
    virtualisation: Virtualisation
    other_writers: OtherWriters
    # By name. Empty unless the inventory names an interface.
    interfaces: dict[str, Interface]
    # The prefix of paths in unit files. Empty on a real machine.
    root: str
    kind: MachineKind
    cpus: Layout
    pools: Mapping[str, Pool]
    # The machine is a dump, so what it does not show is unknown, and no reason to refuse.
    offline: bool
    # The domains that the user's XML describes.
    sources: Mapping[str, Summary]
    # For a hypervisor: the inventory names of its guests that are in rt_guests.
    tuned_guests: Collection[str]
    # For a guest: whether the rt_domains of a hypervisor in the inventory name it, so that it runs under KVM.
    has_known_hypervisor: bool
    # For a guest: whether its hypervisor leaves it kvmclock.
    kvmclock: bool
    # An audit reports on a host that tune would refuse.
    auditing: bool
    # This plan includes rt_kernel, so the next boot may start a kernel that is not yet installed.
    plans_kernel: bool

    @property
    def isolated(self) -> str:
        """Return the isolated CPUs as a list such as 2-5."""
        return format_cpus(self.cpus.isolated)

    @property
    def housekeeping(self) -> str:
        """Return the housekeeping CPUs as a list such as 0-1."""
        return format_cpus(self.cpus.housekeeping)

    @property
    def x86(self) -> bool:
        return self.machine["architecture"] in X86

    @property
    def has_steady_tsc(self) -> bool:
        return {"constant_tsc", "nonstop_tsc"} <= set(self.machine["cpu_flags"])

    @property
    def is_partial(self) -> bool:
        """Return whether the machine is a dump made by hand, which may lack facts that a capture has."""
        return self.offline and not self.machine["captured"]

    @property
    def systemd(self) -> bool:
        """Return whether to plan for systemd: the machine runs it, or is a container or a hand-made dump."""
        return self.machine["init"] == "systemd" or self.machine["container"] or self.is_partial

    @property
    def is_node(self) -> bool:
        """Return whether the machine runs pods, or is meant to."""
        return self.options["rt_isolation"] == "kubernetes" or self.machine["kubelet"]["is_in_use"]

    @property
    def pod_cpus(self) -> frozenset[int]:
        """Return the CPUs that pods now have to themselves. Pods come and go, so no setting may depend on these."""
        pods = self.machine["kubelet"]["pods"] if self.is_node else {}
        return frozenset(cpu for name, cpus in pods.items() if name for cpu in cpus)

    def chosen(self, variable: str, standard: Any, aggressive: Any) -> Any:
        """Return a variable's value if it is set, or else `standard` or `aggressive`, according to rt_profile."""
        if self.options[variable] is not None:
            return self.options[variable]
        return aggressive if self.options["rt_profile"] == "aggressive" else standard


@dataclass(frozen=True)
class Inputs(BaseInputs):
    """All that a planner may read."""

    guests: list[Guest]
    services: Mapping[str, PlannedService]
    links: list[Link]
    irq_pins: list[IrqPin]
    claims: list[Claim]
    # Cautions about the layout and the claims, which concern every role.
    cautions: list[Caution]

    @property
    def free_cpus(self) -> frozenset[int]:
        """Return the isolated CPUs that nothing claims, and whose core has no real-time work on it either."""
        claimed = self.cpus.isolated.intersection(cpu for claim in self.claims for cpu in claim.cpus)
        foreign = (claim.cpus for claim in self.claims if claim.use == "foreign realtime vcpu")
        return self.cpus.isolated - self.cpus.with_siblings(claimed.union(*foreign, self.pod_cpus))


Planned = Iterator["Setting | Caution"]


class Concern(NamedTuple):
    """One part of the tuning, which is planned, stored on the host and reverted as a whole."""

    planner: Callable[[Inputs], Planned]
    # The roles that apply it, whose names are also its tags. With none, it comes along with the others.
    roles: tuple[str, ...] = ()
    # The engine has to run at each boot: to set what the kernel forgets, or to keep a trial.
    needs_engine: bool = True
    hypervisors_only: bool = False
