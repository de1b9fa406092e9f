"""A hypervisor with one SR-IOV port, which a pool, an entry of rt_network_interfaces and a pin all name."""

import re

from . import network, sriov

MAC = "02:00:00:00:af:00"
SHAPE = {"cpus": 16, "nodes": 2, "realtime": True, "irqs": {0: "timer", 90: "ice-rx-0", 91: "ice-rx-1"}}
_FOLDER = f"sys/bus/pci/devices/{sriov.PORT}"


def add_port(machine):
    """The port fh0 on node 1, with two queues and their interrupts."""
    network.add_interface(machine, "fh0", queues=2)
    del machine["sys/class/net/fh0"]
    sriov.add_port(machine, node=1)
    for queue in (0, 1):
        machine[f"{_FOLDER}/net/fh0/queues/rx-{queue}/rps_cpus"] = "00"
        machine[f"{_FOLDER}/net/fh0/queues/tx-{queue}/xps_cpus"] = "00"
        machine[f"{_FOLDER}/msi_irqs/{90 + queue}"] = "msix"


def guest(name, *vlans, **nic):
    nics = [{"sriov": "fronthaul", "vlan": vlan, **nic} for vlan in vlans or [None]]
    return {"name": name, "cpus": "auto", "nics": nics}


def variables(port):
    """The inventory, with this spelling of the port."""
    return {
        "rt_isolated_cpus": "auto",
        "rt_sriov": {"fronthaul": {"pf": port, "vfs": 4}},
        "rt_domains": [guest("a", 20, trust=True), guest("b", 30, trust=True)],
        "rt_network_interfaces": [
            {"name": port, "offloads": {"gro": False}, "classes": [{"name": "control", "ports": ["udp/7"]}]}
        ],
        "rt_irq_pins": [{"device": port, "queue": 1, "cpus": 8}, {"guest": "a", "queue": 0, "vcpus": 0}],
    }


def vlans_of(virt, name):
    """Each VF's number and VLAN, in the domain's order."""
    found = re.findall(r"(?s)<interface type='hostdev'.*?</interface>", virt.stored(name))
    numbers = (re.search(r"(?s)slot='0x01' function='0x(\d)'(?:.*<tag id='(\d+)')?", one) for one in found)
    return [(int(one[1]), one[2] and int(one[2])) for one in numbers]
