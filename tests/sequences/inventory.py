"""The inventory of the server, and the values that an edit can choose from. The first of each list is the simplest."""

from dataclasses import dataclass, field

from fake import libvirt, sriov

ISOLATED_CPUS = ["2-7", "4-7", "auto", "7,6, 2-5"]
PROFILES = ["standard", "aggressive"]
ISOLATIONS = ["boot", "affinity"]
# The server has the first two from the start. `tune` creates the third.
GUESTS = ["a", "b", "c"]
CREATED_GUEST = "c"
POOL_NAMES = ["fronthaul", "Fronthaul", "midhaul"]
POOL_SIZES = [3, 4, 2]
PORT_SPELLINGS = ["name", "pci", "short pci", "mac"]


@dataclass(frozen=True)
class Inventory:
    isolated_cpus: str = ISOLATED_CPUS[0]
    profile: str = PROFILES[0]
    isolation: str = ISOLATIONS[0]
    # By name: "unmanaged", or a guest's CPUs and its number of VFs.
    guests: dict = field(default_factory=dict)
    # None for no pool.
    pool: str = POOL_NAMES[0]
    pool_size: int = POOL_SIZES[0]
    port_spelling: str = PORT_SPELLINGS[0]
    # The name under which the inventory knows the port. After a rename it may be out of date.
    port_name: str = "fh0"

    def variables(self):
        spellings = {"name": self.port_name, "pci": sriov.PORT, "short pci": "AF:00.0", "mac": "02-00-00-00-AF-00"}
        pool = {"pf": spellings[self.port_spelling], "vfs": self.pool_size}
        return {
            "rt_isolated_cpus": self.isolated_cpus,
            "rt_profile": self.profile,
            "rt_isolation": self.isolation,
            "rt_sriov": {self.pool: pool} if self.pool else {},
            "rt_domains": [self._entry(name, guest) for name, guest in self.guests.items()],
        }

    def _entry(self, name, guest):
        if guest == "unmanaged":
            return {"name": name, "state": "unmanaged"}
        cpus, functions = guest
        nics = [{"sriov": self.pool} for _nic in range(functions if self.pool else 0)]
        source = {"xml": libvirt.xml(name)} if name == CREATED_GUEST else {}
        return {"name": name, "cpus": cpus, "nics": nics, **source}
